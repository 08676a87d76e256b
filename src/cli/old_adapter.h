#pragma once

#include "cli/options/arguments.h"

namespace puna::cli {

// Does all that `quantize` has to do if MODEL is a ggla adapter, and says whether it is.
bool convert_old_adapter(const Arguments& args);

}  // namespace puna::cli
