#include "quantize/quantize.h"

#include <list>

#include "base/error.h"
#include "base/os/thread_placement.h"
#include "base/portable_math.h"

#include "base/text.h"
#include "quantize/imatrix.h"
#include "quantize/rounding/encoder.h"
#include "quantize/size_budget.h"
#include "quantize/tensor_coder.h"

namespace puna {

const Format& writable_format(std::string name) {
  name = upper(name);
  const Format* format = find_format(name);
  if (format == nullptr || !can_encode(*format))
    fail("Puna cannot write a tensor as {}", quote(name));
  return *format;
}

void check_output(const Path& path, const Checkpoint& model, std::span<const Path> inputs,
                  bool is_dry_run) {
  if (model.owns(path))
    fail("{} is the model itself; give another name for the output", path.string());
  for (const Path& input : inputs) {
    if (is_same_file(path, input))
      fail("{} is an input; give another name for the output", input.string());
  }
  if (!is_dry_run && !is_stream(path)) const AtomicFile trial(path);
}

double bits_per_weight(const Choices& choices) {
  double bytes = 0;
  double weights = 0;
  for (const Choice& choice : choices) {
    bytes += double(choice.bytes());
    weights += double(choice.source->weights());
  }
  return 8 * bytes / weights;
}

Quantizer::Quantizer(const Checkpoint& source, const RecordedModel& model, const Path& path,
                     QuantizeOptions options, Progress progress)
    : source_(source), model_(model), options_(std::move(options)), progress_(std::move(progress)) {
  PUNA_ASSERT(!source.is_folder);
  if (options_.mix == nullptr) check_predicts_tokens(model, "--size; give --type and --fast");
  std::map<std::string, size_t> places;
  for (const InputSite& site : sites_of(model, source)) {
    for (const std::string& name : site.tensors) places.emplace(name, places.size() + 1);
  }
  choices_ = choose_types(source, options_.mix, options_.overrides);
  std::ranges::stable_sort(choices_, {},
                           [&](const Choice& choice) { return places[choice.source->name]; });
  if (!options_.imatrix.empty()) importance_ = read_imatrix(options_.imatrix, source);
  for (const Choice& choice : choices_) {
    const std::string& name = choice.source->name;
    if (!importance_.empty() && places[name] > 0 && is_quantized(*choice.source) &&
        !importance_.contains(name)) {
      progress_.note(
          fmt::format("{}: the matrix has no entry, so all its columns count alike", name));
    }
  }
  if (options_.mix == nullptr) fill_size(path);
  if (calibrates()) check_predicts_tokens(model, "calibration; give --fast");
  layout_.emplace(source, choices_, options_.mix, path, options_.shard_bytes);
  if (layout_->shards().size() > 1 && is_stream(path))
    fail("{} cannot take several shards; give the name of a file", path.string());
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

void Quantizer::fill_size(const Path& path) {
  const int64_t used_layers =
      model_.layers -
      source_.metadata.find_integer(model_.architecture + ".nextn_predict_layers").value_or(0);
  for (Choice& choice : choices_) {
    if (choice.is_fixed) continue;
    const std::vector<const Format*> types = types_for(*choice.source);
    // An MTP layer does not affect the logits that are measured, so it gets a middling type.
    choice.is_fixed = layer_of(*choice.source) >= used_layers;
    choice.format = !choice.is_fixed                        ? types[0]
                    : std::ranges::count(types, &kQ4_K) > 0 ? &kQ4_K
                                                            : types.back();
  }
  // More shards have more headers, and the types decide how many there are.
  constexpr uint64_t kShardHeader = 256;
  const uint64_t margin =
      options_.shard_bytes > 0 ? (2 * options_.size / options_.shard_bytes + 2) * kShardHeader : 0;
  const uint64_t least = OutputLayout(source_, choices_, nullptr, path, 0).bytes() + margin;
  if (least > options_.size) {
    fail("this model needs at least {} bytes ({}), which is over --size", least,
         format_bytes(least));
  }
  calibration_.emplace(source_, choices_, options_.calibration, progress_);
  auto sensitivities = measure_sensitivities(
      choices_, *calibration_, [this](const Choice& choice) { return inputs_of(choice); },
      progress_);
  spend_budget(std::move(sensitivities), options_.size - least);
}

std::shared_ptr<const InputSums> Quantizer::inputs_of(const Choice& choice) {
  if (calibration_ && calibrates()) return calibration_->inputs_of(choice.source->name);
  const auto found = importance_.find(choice.source->name);
  return found == importance_.end() ? nullptr : found->second;
}

void Quantizer::write() {
  const portable::FloatMode float_mode;
  std::list<AtomicFile> files;
  for (const OutputLayout::Shard& shard : layout_->shards())
    files.emplace_back(shard.path).write(shard.header);
  if (calibrates() && !calibration_)
    calibration_.emplace(source_, choices_, options_.calibration, progress_);
  const int thread_count = options_.calibration.context.threads;
  ThreadPool threads(thread_count > 0 ? thread_count : default_threads());
  TensorCoder coder(threads);
  double total = 0;
  for (const Choice& choice : choices_) total += double(choice.source->weights());
  double done = 0;
  auto choice = choices_.begin();
  auto file = files.begin();
  for (const OutputLayout::Shard& shard : layout_->shards()) {
    for (const Tensor& tensor : shard.tensors) {
      const auto inputs = tensor.format->is_integer() ? inputs_of(*choice) : nullptr;
      if (const auto unused = inputs ? std::ranges::count(inputs->counts, 0) : 0; unused > 0) {
        progress_.note(
            fmt::format("{}: {} of {} experts were never chosen, so all their columns count alike",
                        tensor.name, unused, inputs->counts.size()));
      }
      uint64_t written = 0;
      coder.encode(*choice->source, *tensor.format, inputs,
                   [&](std::string_view bytes, int64_t weights) {
                     file->write(bytes);
                     written += bytes.size();
                     progress_.advance("Quantizing", (done += double(weights)) / total);
                   });
      source_.watched.check();
      PUNA_ASSERT(written == tensor.size());
      file->write(gguf_padding(tensor));
      ++choice;
    }
    ++file;
  }
  for (AtomicFile& whole : files) whole.flush();
  for (AtomicFile& whole : files) whole.commit();
  if (calibration_) held_out_ = calibration_->held_out();
  calibration_.reset();
}

std::optional<Quality> Quantizer::measure() const {
  const Path& path = layout_->shards()[0].path;
  if (held_out_.empty() || is_stream(path)) return std::nullopt;
  std::vector<std::vector<float>> base;
  {
    Context context(model_, options_.calibration.context);
    for (const std::vector<Token>& chunk : held_out_) {
      base.push_back(scoring_logits(context, chunk));
      progress_.advance("Running the source", double(base.size()) / double(held_out_.size()));
    }
  }
  const Checkpoint written = open_checkpoint(path);
  const RecordedModel recorded = record_model(written);
  Context context(recorded, options_.calibration.context);
  return measure_quality(
      context, held_out_, [&](size_t chunk) { return std::move(base[chunk]); }, progress_);
}

}  // namespace puna
