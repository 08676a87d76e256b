#include "runtime/kv_cache/page_tables.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace puna {

size_t pages_for(const StreamShape& stream, int64_t cells) {
  return stream.is_state ? std::min<int64_t>(cells, 1) : divide_up<int64_t>(cells, kPageCells);
}

size_t first_visible_page(const StreamShape& stream, int next) {
  return stream.window == 0 ? 0 : std::max(0, next - stream.window + 1) / kPageCells;
}

size_t peak_pages(const StreamShape& stream, int64_t cells, int step) {
  // A window may start late in one page and end early in another, and keeps one spare.
  return pages_for(stream, stream.window == 0
                               ? cells
                               : std::min(cells, int64_t{stream.window} + step + 2 * kPageCells));
}

PageTables::PageTables(PagePool& pool, int cells, std::vector<std::vector<PageId>> tables)
    : pool_(&pool), cells_(cells), tables_(std::move(tables)) {
  for (const std::vector<PageId>& table : tables_) {
    for (const PageId page : table) pool_->share(page);
  }
}

PageTables& PageTables::operator=(PageTables other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(cells_, other.cells_);
  std::swap(tables_, other.tables_);
  return *this;
}

const PageId* PageTables::shared_last_page(size_t stream) const {
  const bool goes_on = pool_->streams()[stream].is_state ? cells_ > 0 : cells_ % kPageCells != 0;
  return goes_on && pool_->is_shared(tables_[stream].back()) ? &tables_[stream].back() : nullptr;
}

void PageTables::add_demand(int count, int step, std::span<size_t> pages) const {
  for (size_t i = 0; i < tables_.size(); ++i) {
    const StreamShape& stream = pool_->streams()[i];
    const int64_t cells = int64_t{cells_} + count;
    pages[i] +=
        std::min(pages_for(stream, cells) - tables_[i].size(), peak_pages(stream, cells, step));
    if (shared_last_page(i) != nullptr) ++pages[i];
  }
}

void PageTables::grow(int count) {
  for (size_t i = 0; i < tables_.size(); ++i) {
    if (const PageId* shared = shared_last_page(i)) {
      PageTables holder(*pool_);  // releases the old page, or the new one if the copy fails
      holder.tables_[i] = {kNoPage};
      holder.tables_[i][0] = pool_->take(i);
      pool_->memory().copy_page(*shared, holder.tables_[i][0]);
      std::swap(tables_[i].back(), holder.tables_[i][0]);
    }
  }
  cells_ += count;
  for (size_t i = 0; i < tables_.size(); ++i) {
    while (tables_[i].size() < pages_for(pool_->streams()[i], cells_)) {
      tables_[i].push_back(kNoPage);  // so that no page is lost if this fails
      tables_[i].back() = pool_->take(i);
    }
  }
}

void PageTables::slide_windows() {
  for (size_t i = 0; i < tables_.size(); ++i) {
    // One extra page is kept, so that the sequence can be rewound a little.
    size_t at = first_visible_page(pool_->streams()[i], cells_ - kPageCells);
    for (; at > 0 && tables_[i][at - 1] != kNoPage; --at) {
      pool_->release(std::exchange(tables_[i][at - 1], kNoPage));
    }
  }
}

bool PageTables::can_cut(int cells) const {
  if (cells == 0 || cells >= cells_) return cells <= cells_;
  for (size_t i = 0; i < tables_.size(); ++i) {
    const StreamShape& stream = pool_->streams()[i];
    if (stream.is_state || tables_[i][first_visible_page(stream, cells)] == kNoPage) return false;
  }
  return true;
}

void PageTables::cut(int cells) {
  cells_ = cells;
  for (size_t i = 0; i < tables_.size(); ++i) {
    for (; tables_[i].size() > pages_for(pool_->streams()[i], cells); tables_[i].pop_back()) {
      pool_->release(tables_[i].back());
    }
  }
}

PageTables PageTables::state_only() const {
  std::vector<std::vector<PageId>> tables(tables_.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    if (pool_->streams()[i].is_state) tables[i] = tables_[i];
  }
  return {*pool_, cells_, std::move(tables)};
}

void PageTables::restore_state(PageTables& earlier) noexcept {
  for (size_t i = 0; i < tables_.size(); ++i) {
    if (pool_->streams()[i].is_state) std::swap(tables_[i], earlier.tables_[i]);
  }
  earlier.cut(0);
}

bool PageTables::drops_history() const {
  const auto streams = pool_->streams();
  return std::any_of(streams.begin(), streams.end(), [](const StreamShape& stream) {
    return stream.is_state || stream.window > 0;
  });
}

}  // namespace puna
