#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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
  bool is_state = false;
};

// The contents of pages, wherever a back end keeps them.
class PageMemory {
 public:
  virtual ~PageMemory() = default;

  // Comes before a page's first use, and again if its id returns.
  virtual void assign_page(PageId /*page*/, int /*stream*/) {}
  virtual void copy_page(PageId from, PageId to) = 0;
  // `out` may be shorter than the page.
  virtual void read_page(PageId page, std::span<uint8_t> out) const = 0;
  virtual void write_page(PageId page, std::span<const uint8_t> bytes) = 0;
  // Gives its memory back. The id may return, for a page of another size.
  virtual void discard_page(PageId page) noexcept = 0;
};

}  // namespace puna
