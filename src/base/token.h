#pragma once

#include <cstdint>

namespace puna {

using Token = int32_t;

}  // namespace puna
