#pragma once

#include "runtime/kv_cache/page_pool.h"

namespace puna {

size_t pages_for(const StreamShape& stream, int64_t cells);
// The page of the first cell that cell `next` sees.
size_t first_visible_page(const StreamShape& stream, int next);

// The most pages of one stream that `cells` take at once, when they are computed `step` at a time.
size_t peak_pages(const StreamShape& stream, int64_t cells, int step);

// The pages of a sequence's first cells, in every stream. A copy shares the pages until either
// writes to one. The pool must outlive it.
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

  // Adds to `pages`, by stream, the most that it takes to grow by `count`, `step` at a time.
  void add_demand(int count, int step, std::span<size_t> pages) const;
  void grow(int count);
  // Frees the pages that the next cell cannot see.
  void slide_windows();

  // Recurrent state cannot go back, and a window cannot go back past the pages that it has freed.
  bool can_cut(int cells) const;
  void cut(int cells);
  // Holds the recurrent state as it is now, and no other page.
  PageTables state_only() const;
  // Takes that state back. Before it is written to, `grow` must run, if only by 0.
  void restore_state(PageTables& earlier) noexcept;
  // Whether a later `cut` may be refused.
  bool drops_history() const;

 private:
  // The entry that the next cell would change, if another holder shares it.
  const PageId* shared_last_page(size_t stream) const;

  PagePool* pool_;
  int cells_ = 0;
  std::vector<std::vector<PageId>> tables_;
};

}  // namespace puna
