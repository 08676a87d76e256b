#pragma once

#include "quantize/progress.h"

namespace puna::cli {

// Shows each stage with its time left: as a bar on a terminal, and elsewhere every ten seconds.
// From now on, Ctrl-C makes it throw, so that no unfinished file is left.
Progress stage_progress();

}  // namespace puna::cli
