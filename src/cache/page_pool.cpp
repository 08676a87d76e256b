#include "cache/page_pool.h"

#include <algorithm>

#include "base/error.h"

namespace puna {

PagePool::PagePool(std::vector<StreamShape> streams, uint64_t limit)
    : streams_(std::move(streams)), limit_(limit), free_(streams_.size()) {}

uint64_t PagePool::held_bytes() const {
  uint64_t bytes = bytes_;
  for (size_t i = 0; i < streams_.size(); ++i) bytes -= free_[i].size() * streams_[i].page_bytes;
  return bytes;
}

uint64_t PagePool::bytes_with(std::span<const size_t> more_pages) const {
  uint64_t bytes = bytes_;
  for (size_t i = 0; i < streams_.size(); ++i) {
    bytes += (more_pages[i] - std::min(more_pages[i], free_[i].size())) * streams_[i].page_bytes;
  }
  return bytes;
}

PageId PagePool::take(size_t stream) {
  std::vector<PageId>& free = free_[stream];
  if (free.empty()) {
    PUNA_ASSERT(bytes_ + streams_[stream].page_bytes <= limit_);
    pages_.push_back({stream, 0});
    free.reserve(pages_.capacity());  // so that releasing cannot fail
    free.push_back(PageId(pages_.size()) - 1);
    bytes_ += streams_[stream].page_bytes;
  }
  const PageId page = free.back();
  free.pop_back();
  pages_[page].holders = 1;
  return page;
}

void PagePool::share(PageId page) {
  if (page != kNoPage) ++pages_[page].holders;
}

void PagePool::release(PageId page) noexcept {
  if (page != kNoPage && --pages_[page].holders == 0) free_[pages_[page].stream].push_back(page);
}

}  // namespace puna
