#include "cli/hub_quantizing.h"

#include "base/error.h"
#include "base/os/program/terminal.h"
#include "cli/terminal/stage_progress.h"
#include "cli/terminal/terminal.h"
#include "quantize/quantize.h"
#include "runtime/load/open_model.h"

namespace puna::cli {
namespace {

void write_fast(const Path& folder, const std::string& type, const Path& file, int threads) {
  const OpenModel model =
      puna::open_model(folder, folder, {.converts_to_gguf = true}, {note, true});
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
