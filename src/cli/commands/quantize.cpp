#include "quantize/quantize.h"

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/old_adapter.h"
#include "cli/terminal/stage_progress.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {
namespace {

QuantizeOptions quantize_options(const Arguments& args) {
  if (!args.type && args.size == 0)
    throw UsageError("give --type, such as Q4_K_M, or --size, such as 900M");
  QuantizeOptions options{
      .size = args.size,
      .shard_bytes = args.shard_size,
      .imatrix = args.imatrix,
      .is_fast = args.fast,
      .calibration = {.tokenizer_family = args.tokenizer_family,
                      .context = {.threads = args.threads, .memory = args.memory}}};
  if (args.chunks == 0) throw UsageError("--chunks must be at least 1");
  options.calibration.chunks = args.chunks.value_or(options.calibration.chunks);
  try {
    if (args.type) options.mix = &mix_named(*args.type);
    for (const auto& [part, type] : args.overrides)
      options.overrides.push_back({part, &writable_format(type)});
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (!args.file.empty()) options.calibration.text = read_user_text(args.file);
  return options;
}

std::string line_of(const Choice& choice) {
  const Tensor& tensor = *choice.source;
  const std::string why = choice.unfit
                              ? fmt::format(", as {} needs rows of a multiple of {}",
                                            choice.unfit->name, choice.unfit->block_weights)
                              : "";
  return fmt::format("{:36} {:18} {:8} {}{}", tensor.name, format_shape(tensor.shape),
                     choice.format->name, format_bytes(choice.bytes()), why);
}

}  // namespace

void quantize(const Arguments& args) {
  if (convert_old_adapter(args)) return;
  QuantizeOptions options = quantize_options(args);
  const OpenModel model = open_model(args, std::nullopt, true);
  const std::vector<Path> inputs = {args.imatrix, input_path(args.file)};
  check_output(args.output, model.checkpoint, inputs, args.dry_run);
  Quantizer quantizer(model.checkpoint, model.recorded, args.output, std::move(options),
                      stage_progress());
  for (const OutputLayout::Shard& shard : quantizer.layout().shards())
    check_output(shard.path, model.checkpoint, inputs, args.dry_run);
  const Choices& choices = quantizer.choices();
  for (const Choice& choice : choices) {
    if (args.dry_run) {
      print(line_of(choice) + "\n");
    } else if (choice.source->shape.size() > 1) {
      note(line_of(choice));
    }
  }
  if (std::ranges::any_of(choices, [](const Choice& one) {
        return one.source->format->is_integer() && one.format != one.source->format;
      })) {
    note("The model is quantized already, so its losses and the new ones add up.");
  }
  if (!args.dry_run) quantizer.write();

  const auto line = [&](std::string_view label, const std::string& value) {
    print_beside(args.output, fmt::format("{:17}{}", label, value));
  };
  const OutputLayout& layout = quantizer.layout();
  for (const OutputLayout::Shard& shard : layout.shards()) line("file", shard.path.string());
  line("size", fmt::format("{} bytes ({})", layout.bytes(), format_bytes(layout.bytes())));
  line("bits per weight", fmt::format("{:.2f}", bits_per_weight(choices)));
  if (const std::optional<Quality> quality = args.dry_run ? std::nullopt : quantizer.measure()) {
    line("KL divergence", fmt::format("{:.5f}, over {} tokens that calibration did not use",
                                      quality->mean_kld, quality->tokens));
    line("same top token", fmt::format("{:.1f}%", 100 * quality->same_top));
  }
}

}  // namespace puna::cli
