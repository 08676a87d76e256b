#pragma once

#include "cli/loading.h"

namespace puna::cli {

// Turns a folder into the GGUF that it converts to, with a note for each difference. A GGUF stays.
void convert_folder(OpenModel& model, const Arguments& args);

}  // namespace puna::cli
