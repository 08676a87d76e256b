#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace puna {

// A page of the KV cache holds the keys and values of this many consecutive cells of a sequence. A
// cell is the place of one token.
inline constexpr int kPageCells = 64;

using PageId = int32_t;
inline constexpr PageId kNoPage = -1;  // stands for a page that has left its sliding window

// A stream is a group of layers that share pages; a sequence has a page table for each. Attention
// layers with the same window (0 for full attention) form one stream. All recurrent state forms
// another, which has a single page.
struct StreamShape {
  size_t page_bytes = 0;
  int window = 0;
  bool is_state = false;
};

// The contents of pages, wherever a back end keeps them.
class PageMemory {
 public:
  virtual ~PageMemory() = default;

  // Called before a page's first use, and again when its id is reused.
  virtual void assign_page(PageId /*page*/, int /*stream*/) {}
  virtual void copy_page(PageId from, PageId to) = 0;
  // `out` may be shorter than the page.
  virtual void read_page(PageId page, std::span<uint8_t> out) const = 0;
  virtual void write_page(PageId page, std::span<const uint8_t> bytes) = 0;
  // Frees the page's memory. Its id may be reused, for a page of another size.
  virtual void discard_page(PageId page) noexcept = 0;
};

}  // namespace puna
