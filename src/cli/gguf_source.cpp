#include "cli/gguf_source.h"

#include "cli/terminal/terminal.h"
#include "models/convert/convert.h"

namespace puna::cli {

void convert_folder(OpenModel& model, const Arguments& args) {
  if (!model.checkpoint.is_folder) return;
  model.checkpoint = as_gguf(std::move(model.checkpoint), note);
  model.recorded = record_model(model.checkpoint, model.recorded.purpose, {},
                                {{args.key_format, args.value_format}});
  model.attach_adapters(args);
}

}  // namespace puna::cli
