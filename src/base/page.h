#pragma once

#include <cstdint>

namespace puna {

// A page holds the keys and values of this many consecutive cells of a sequence, for every layer.
inline constexpr int kPageCells = 64;

using PageId = int32_t;

}  // namespace puna
