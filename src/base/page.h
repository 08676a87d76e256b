#pragma once

#include <cstddef>
#include <cstdint>

namespace puna {

// A page holds the keys and values of this many consecutive cells of a sequence.
inline constexpr int kPageCells = 64;

using PageId = int32_t;
inline constexpr PageId kNoPage = -1;  // in place of one that has fallen behind its window

// A sequence has a table of pages for each stream. The layers with one window share a stream, and
// all recurrent state is a stream of a single page, the slot.
struct StreamShape {
  size_t page_bytes = 0;
  int window = 0;
  bool is_slot = false;
};

}  // namespace puna
