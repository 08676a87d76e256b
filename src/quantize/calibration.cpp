#include "quantize/calibration.h"

#include "base/error.h"
#include "base/os/resources.h"
#include "base/os/thread_placement.h"
#include "quantize/tensor_coder.h"
#include "runtime/load/text_parts.h"

namespace puna {
namespace {

constexpr int kChunkTokens = 512;
constexpr int kHeldOutChunks = 4;

bool is_narrowed(const Choice& choice) {
  const Tensor& tensor = *choice.source;
  return is_quantized(tensor) && !tensor.format->is_integer() &&
         tensor.columns() % kQ8_0.block_weights == 0;
}

// A Q8_0 copy of the model. Tensors that do not fit in `room` are quantized anew at each use, with
// the same result.
Checkpoint in_eight_bits(const Checkpoint& source, const Choices& choices, uint64_t room,
                         int thread_count, const Progress& progress) {
  Checkpoint copy{.path = source.path,
                  .metadata = source.metadata,
                  .tensors = source.tensors,
                  .watched = source.watched};
  ThreadPool threads(thread_count);
  TensorCoder coder(threads);
  // From the end, since a context that is short of memory packs the first matrices.
  for (size_t done = 0; done < choices.size();
       progress.advance("Copying", double(++done) / double(choices.size()))) {
    const Choice& choice = choices[choices.size() - 1 - done];
    if (!is_narrowed(choice)) continue;
    Tensor& tensor = copy.tensors.at(choice.source->name) = recoded(*choice.source, kQ8_0);
    if (tensor.size() > room) continue;
    room -= tensor.size();
    tensor = coder.encode_to_memory(*choice.source, kQ8_0, nullptr, copy.files);
  }
  return copy;
}

}  // namespace

Calibration::Calibration(const Checkpoint& source, const Choices& choices,
                         const CalibrationOptions& options, Progress progress)
    : progress_(std::move(progress)), context_(options.context) {
  if (context_.memory == 0) context_.memory = usable_memory();
  if (context_.threads == 0) context_.threads = default_threads();
  room_for_sums_ = context_.memory * 2 / 5;
  copy_ = in_eight_bits(source, choices, context_.memory / 8, context_.threads, progress_);
  model_ = record_model(copy_);
  sites_ = sites_of(model_, copy_);
  prepare_text(options);
  context_.memory = context_.memory * 2 / 5;
}

void Calibration::prepare_text(const CalibrationOptions& options) {
  const Tokenizer tokenizer = load_tokenizer(copy_, options.tokenizer_family);
  const int size = std::min(kChunkTokens, model_.context_length);
  const int wanted = options.chunks + std::min(kHeldOutChunks, divide_up(options.chunks, 3));
  Chunks all;
  if (options.text) {
    const size_t tokens = tokenizer.encode(*options.text).size();
    if (tokens < 2 * size_t(size))
      fail("the text has {} tokens, but needs {}, as some are kept for the report", tokens,
           2 * size);
    all = cut_into_chunks(tokenizer, *options.text, size);
  } else {
    ContextOptions before_sums = context_;
    before_sums.memory -= before_sums.memory / 8;
    before_sums.expected_tokens = size_t(wanted) * size;
    Context context(model_, before_sums);
    all = generate_chunks(context, tokenizer, wanted, size, progress_);
  }
  const size_t count = std::min<size_t>(wanted, all.size());
  const size_t held = std::max<size_t>(1, (wanted - options.chunks) * count / wanted);
  for (size_t i = 0; i < count; ++i)
    (i + held < count ? chunks_ : held_out_).push_back(all[i * all.size() / count]);
  if (std::ssize(chunks_) < options.chunks)
    progress_.note(fmt::format("The text has only {} of the {} chunks to calibrate on.",
                               chunks_.size(), options.chunks));
}

// Each pass over the text covers as many sites as there is memory for.
std::shared_ptr<const InputSums> Calibration::inputs_of(const std::string& tensor) {
  const auto first = std::ranges::find_if(
      sites_, [&](const InputSite& site) { return std::ranges::count(site.tensors, tensor) > 0; });
  if (first == sites_.end()) return nullptr;
  if (!inputs_.contains(tensor)) {
    inputs_.clear();
    auto end = first;
    const uint64_t widest = std::ranges::max(sites_, {}, &InputSite::columns).columns;
    const uint64_t two_factors = 2 * sizeof(float) * widest * widest;
    for (uint64_t bytes = two_factors; end != sites_.end(); ++end) {
      bytes += sizeof(float) * ((end->has_experts ? 0 : triangle_size(end->columns)) +
                                size_t{2} * kChunkTokens * end->columns);
      if (bytes > room_for_sums_ && end != first) break;
    }
    const std::string stage =
        fmt::format("Calibrating inputs {} to {} of {}", first - sites_.begin() + 1,
                    end - sites_.begin(), sites_.size());
    inputs_ = observe(model_, {first, end}, chunks_, true, context_,
                      [&](double fraction) { progress_.advance(stage, fraction); });
  }
  return inputs_.at(tensor);
}

}  // namespace puna
