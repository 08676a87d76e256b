#pragma once

#include <string>

#include "runtime/placement/footprint.h"

namespace puna {

// What to tell the user, a line at a time: what went to which device, and which weights stay in
// their file. Nothing if the CPU holds them all.
std::vector<std::string> memory_notices(const Budget& budget);

}  // namespace puna
