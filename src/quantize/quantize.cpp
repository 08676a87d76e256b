#include "quantize/quantize.h"

#include <list>

#include "base/error.h"
#include "base/portable_math.h"
#include "base/resources.h"
#include "engine/text_parts.h"
#include "quantize/budget.h"
#include "quantize/imatrix.h"
#include "quantize/tensor_coder.h"

namespace puna {
namespace {

constexpr int kChunkTokens = 512;
constexpr int kHeldOutChunks = 4;

}  // namespace

Quantizer::Quantizer(const Checkpoint& source, const RecordedModel& model, const Path& path,
                     QuantizeOptions options, Progress progress)
    : source_(source), model_(model), options_(std::move(options)), progress_(std::move(progress)) {
  if (source.is_folder) {
    fail("{} is a Hugging Face folder, and converting one is not supported yet; give a GGUF file",
         source.path.string());
  }
  if (options_.mix == nullptr) check_predicts_tokens(model, "--size; give --type and --fast");
  sites_ = sites_of(model, source);
  std::map<std::string_view, size_t> places;
  for (const Site& site : sites_) {
    for (const std::string& name : site.tensors) places.emplace(name, places.size() + 1);
  }
  choices_ = choose_types(source, options_.mix, options_.overrides);
  std::ranges::stable_sort(choices_, {},
                           [&](const Choice& choice) { return places[choice.source->name]; });
  if (!options_.imatrix.empty()) inputs_ = read_imatrix(options_.imatrix, source);
  if (options_.mix == nullptr) fill_size(path);
  if (calibrates()) check_predicts_tokens(model, "calibration; give --fast");
  layout_.emplace(source, choices_, options_.mix, path, options_.shard_bytes);
  for (const OutputLayout::Shard& shard : layout_->shards()) {
    if (source.owns(shard.path))
      fail("{} is the model itself; give another name for the output", shard.path.string());
  }
}

bool Quantizer::calibrates() const {
  const auto is_rounded = [](const Choice& choice) {
    return choice.format->is_integer() && choice.format != choice.source->format;
  };
  return !options_.is_fast && options_.imatrix.empty() && std::ranges::any_of(choices_, is_rounded);
}

void Quantizer::prepare_text() {
  if (!calibration_.empty()) return;
  const Tokenizer tokenizer = load_tokenizer(source_, options_.tokenizer_family);
  const int size = std::min(kChunkTokens, model_.context_length);
  const int wanted = calibrates() ? options_.chunks + kHeldOutChunks : 2;
  Chunks all;
  if (options_.text) {
    all = cut_into_chunks(tokenizer, *options_.text, size);
    if (all.size() < 2)
      fail("the text needs at least {} tokens, as some are kept for the report", 2 * size);
  } else {
    Context context(model_, options_.context);
    all = write_chunks(context, tokenizer, wanted, size, progress_);
  }
  const size_t count = std::min<size_t>(wanted, all.size());
  const size_t held = std::clamp<size_t>(count / 4, 1, kHeldOutChunks);
  for (size_t i = 0; i < count; ++i) {
    (i + held < count ? calibration_ : held_out_).push_back(all[i * all.size() / count]);
  }
}

void Quantizer::fill_size(const Path& path) {
  choose_smallest(choices_);
  // More shards have more headers, and the types decide how many there are.
  constexpr uint64_t kShardHeader = 256;
  const uint64_t margin =
      options_.shard_bytes > 0 ? (2 * options_.size / options_.shard_bytes + 2) * kShardHeader : 0;
  const uint64_t least = OutputLayout(source_, choices_, nullptr, path, 0).bytes() + margin;
  if (least > options_.size) {
    fail("this model needs at least {} bytes ({}), which is over --size", least,
         format_bytes(least));
  }
  prepare_text();
  spend_budget(source_, choices_, options_.size - least, {calibration_[0]}, options_.context,
               progress_);
}

// The model is read once for as many sites as have room for their products.
std::shared_ptr<const InputSums> Quantizer::take_inputs(const Choice& choice) {
  const std::string& name = choice.source->name;
  if (calibrates() && observed_ < sites_.size() && sites_[observed_].tensors[0] == name) {
    ContextOptions options = options_.context;
    if (options.memory == 0) options.memory = usable_memory();
    const size_t first = observed_;
    uint64_t bytes = 0;
    do {
      const uint64_t columns = sites_[observed_].columns;
      bytes += sizeof(float) * columns *
               ((sites_[observed_].has_experts ? 0 : columns) + 4 * kChunkTokens);
    } while (++observed_ < sites_.size() && bytes < options.memory * 2 / 5);
    options.memory -= std::min(bytes, options.memory / 2);
    const std::string stage =
        fmt::format("Calibrating inputs {} to {} of {}", first + 1, observed_, sites_.size());
    inputs_ = observe(model_, std::span(sites_).subspan(first, observed_ - first), calibration_,
                      true, options, [&](double fraction) { progress_.advance(stage, fraction); });
  }
  auto entry = inputs_.extract(name);
  if (!entry) return nullptr;
  if (const auto unused = std::ranges::count(entry.mapped()->counts, 0);
      unused > 0 && choice.format->is_integer()) {
    progress_.note(
        fmt::format("{}: {} of {} experts were never chosen, so all their columns count alike",
                    name, unused, entry.mapped()->counts.size()));
  }
  return std::move(entry.mapped());
}

void Quantizer::write() {
  const portable::FloatMode float_mode;
  std::list<AtomicFile> files;
  for (const OutputLayout::Shard& shard : layout_->shards())
    files.emplace_back(shard.path).write(shard.header);
  if (calibrates()) prepare_text();
  ThreadPool threads(options_.context.threads > 0 ? options_.context.threads : usable_cpus());
  TensorCoder coder(threads);
  double total = 0;
  for (const Choice& choice : choices_) total += double(choice.source->weights());
  double done = 0;
  auto choice = choices_.begin();
  auto file = files.begin();
  for (const OutputLayout::Shard& shard : layout_->shards()) {
    for (const Tensor& tensor : shard.tensors) {
      uint64_t written = 0;
      coder.encode(*choice->source, *tensor.format, take_inputs(*choice),
                   [&](std::string_view bytes, int64_t weights) {
                     file->write(bytes);
                     written += bytes.size();
                     progress_.advance("Quantizing", (done += double(weights)) / total);
                   });
      PUNA_ASSERT(written == tensor.size());
      file->write(gguf_padding(tensor));
      ++choice;
    }
    ++file;
  }
  for (AtomicFile& whole : files) whole.commit();
}

std::optional<Quality> Quantizer::measure() const {
  const Path& path = layout_->shards()[0].path;
  if (held_out_.empty() || !is_regular_file(path)) return std::nullopt;
  std::vector<std::vector<float>> base;
  {
    Context context(model_, options_.context);
    for (const std::vector<Token>& chunk : held_out_)
      base.push_back(scoring_logits(context, chunk));
  }
  const Checkpoint written = open_checkpoint(path);
  const RecordedModel recorded = record_model(written);
  Context context(recorded, options_.context);
  return measure_quality(
      context, held_out_, [&](size_t chunk) { return std::move(base[chunk]); }, progress_);
}

}  // namespace puna
