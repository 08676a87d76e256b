#include "cli/hub_quantizing.h"

#include "base/error.h"
#include "base/os/program/terminal.h"
#include "cli/gguf_source.h"
#include "cli/loading.h"
#include "cli/terminal/stage_progress.h"
#include "quantize/quantize.h"

namespace puna::cli {
namespace {

void write_fast(const Path& folder, const std::string& type, const Path& file, int threads) {
  Arguments args;
  args.model = folder;
  OpenModel model(args, std::nullopt);
  convert_folder(model, args);
  // The progress bar takes over Ctrl-C, and the command that wanted the model must get it back.
  const auto saved = save_interrupt_handler();
  Quantizer(
      model.checkpoint, model.recorded, file,
      {.mix = &mix_named(type), .is_fast = true, .calibration = {.context = {.threads = threads}}},
      stage_progress())
      .write();
}

bool opens(const Path& file) {
  try {
    open_checkpoint(file);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

hub::Quantizing hub_quantizing(int threads) {
  return {.check_type = [](const std::string& type) { mix_named(type); },
          .write = [threads](const Path& folder, const std::string& type,
                             const Path& file) { write_fast(folder, type, file, threads); },
          .is_whole = opens};
}

}  // namespace puna::cli
