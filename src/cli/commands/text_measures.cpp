// The two commands that read a text in chunks.
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/stage_progress.h"
#include "quantize/imatrix.h"
#include "quantize/perplexity.h"

namespace puna::cli {
namespace {

Chunks read_chunks(const Arguments& args, const OpenModel& model, const std::string& text) {
  constexpr int kUsualSize = 512;
  check_predicts_tokens(model.recorded, "this command");
  const int size = args.context_size > 0 ? args.context_size
                                         : std::min(kUsualSize, model.recorded.context_length);
  if (size < 4 || args.chunks == 0)
    throw UsageError("-c must be at least 4, and --chunks at least 1");
  Chunks chunks =
      cut_into_chunks(load_tokenizer(model.checkpoint, args.tokenizer_family), text, size);
  if (args.chunks > 0) chunks.resize(std::min<size_t>(chunks.size(), *args.chunks));
  return chunks;
}

}  // namespace

void imatrix(const Arguments& args) {
  const std::string text = read_user_text(args.file);
  const OpenModel model = open_model(args, Purpose::generation, true);
  if (model.checkpoint.owns(args.output) || is_same_file(input_path(args.file), args.output)) {
    throw UsageError("-o names the model or the text itself");
  }
  const Chunks chunks = read_chunks(args, model, text);
  const Progress progress = stage_progress();
  AtomicFile file(args.output);
  const TensorInputs inputs = observe(
      model.recorded, sites_of(model.recorded, model.checkpoint), chunks, false,
      context_options(args), [&](double fraction) { progress.advance("Reading", fraction); });
  write_imatrix(file, inputs, Path(args.file).filename(), chunks);
  file.commit();
  for (const auto& [name, sums] : inputs) {
    const auto unused = std::ranges::count(sums->counts, 0);
    if (unused > 0)
      note(
          fmt::format("{}: {} of {} experts were never chosen", name, unused, sums->counts.size()));
  }
  note(fmt::format("{} has {} tensors, from {} chunks", args.output, inputs.size(), chunks.size()));
}

void perplexity(const Arguments& args) {
  const std::string text = read_user_text(args.file);
  const OpenModel model = open_model(args);
  const Chunks chunks = read_chunks(args, model, text);
  std::optional<OpenModel> base;
  if (!args.base.empty()) {
    Arguments of_base = args;
    of_base.model = args.base;
    of_base.adapters.clear();
    // The base has an F16 cache, so that the loss of a cache type shows too.
    of_base.key_format = of_base.value_format = &kF16;
    if (read_chunks(args, base.emplace(open_model(of_base)), text) != chunks)
      fail("{} cuts the text into other tokens than {}", args.base, args.model);
  }
  ContextOptions options = context_options(args);
  if (base) {
    options.memory /= 2;
    options.devices.memory = usable_gpu_memory(options.devices) / 2;
  }
  const std::unique_ptr<Context> context = load_context(model, options);
  const std::unique_ptr<Context> base_context = base ? load_context(*base, options) : nullptr;
  std::function<std::vector<float>(size_t)> base_logits;
  if (base)
    base_logits = [&](size_t chunk) { return scoring_logits(*base_context, chunks[chunk]); };
  const Quality quality = measure_quality(*context, chunks, base_logits, stage_progress());

  OrderedJson result = {
      {"chunks", chunks.size()}, {"tokens", quality.tokens}, {"perplexity", quality.perplexity}};
  if (base) {
    result.update({{"base_perplexity", quality.base_perplexity},
                   {"mean_kld", quality.mean_kld},
                   {"same_top", quality.same_top}});
  }
  if (args.json) return print_json(result);
  for (const auto& item : result.items())
    print(fmt::format("{:17}{:g}\n", item.key(), item.value().get<double>()));
}

}  // namespace puna::cli
