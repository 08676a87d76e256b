#pragma once

#include <string>

#include "engine/footprint.h"

namespace puna {

// What to tell the user about the weights that stay in their file; empty if all of them fit.
std::string memory_notice(const Footprint& needs, const Budget& budget);

}  // namespace puna
