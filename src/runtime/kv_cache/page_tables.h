#pragma once

#include "runtime/kv_cache/page_pool.h"

namespace puna {

size_t pages_for(const StreamShape& stream, int64_t cells);
// The earliest page that cell `next` attends to, given the stream's sliding window.
size_t first_visible_page(const StreamShape& stream, int next);

// The most pages that a stream holds at once while `cells` are computed, `step` at a time.
size_t peak_pages(const StreamShape& stream, int64_t cells, int step);

// A sequence's page table for each stream. Copies share their pages, with copy-on-write. The pool
// must outlive it.
class PageTables {
 public:
  explicit PageTables(PagePool& pool) : pool_(&pool), tables_(pool.streams().size()) {}
  // Shares pages that someone else holds.
  PageTables(PagePool& pool, int cells, std::vector<std::vector<PageId>> tables);
  PageTables(const PageTables& other) : PageTables(*other.pool_, other.cells_, other.tables_) {}
  PageTables(PageTables&& other) noexcept = default;
  PageTables& operator=(PageTables other) noexcept;
  ~PageTables() { cut(0); }

  int cells() const { return cells_; }
  std::span<const std::vector<PageId>> tables() const { return tables_; }

  // Adds to `pages`, for each stream, the most new pages needed to grow by `count`, `step` at a
  // time.
  void add_demand(int count, int step, std::span<size_t> pages) const;
  void grow(int count);
  // Frees the pages that have left their sliding window.
  void slide_windows();

  // Whether it can be rewound to `cells`. Recurrent state cannot, nor a window into freed pages.
  bool can_cut(int cells) const;
  void cut(int cells);
  // A snapshot of the recurrent state, with no other page.
  PageTables state_only() const;
  // Restores a snapshot from `state_only`. Call `grow`, if only by 0, before the state is written.
  void restore_state(PageTables& earlier) noexcept;
  // Whether it has recurrent state or a sliding window, so that `can_cut` may be false.
  bool drops_history() const;

 private:
  // The page that the next cell would write to, if it is shared and must be copied first; else
  // null.
  const PageId* shared_last_page(size_t stream) const;

  PagePool* pool_;
  int cells_ = 0;
  std::vector<std::vector<PageId>> tables_;
};

}  // namespace puna
