#include "cli/gguf_source.h"

#include "cli/terminal.h"
#include "convert/convert.h"

namespace puna::cli {

void convert_folder(OpenModel& model) {
  if (!model.checkpoint.is_folder) return;
  model.checkpoint = as_gguf(std::move(model.checkpoint), note);
  model.recorded = record_model(model.checkpoint, model.recorded.purpose);
}

}  // namespace puna::cli
