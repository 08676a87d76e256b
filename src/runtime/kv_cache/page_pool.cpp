#include "runtime/kv_cache/page_pool.h"

#include "base/error.h"

namespace puna {

PagePool::PagePool(std::vector<StreamShape> streams, uint64_t limit, PageMemory& memory)
    : streams_(std::move(streams)), limit_(limit), memory_(memory), free_(streams_.size()) {}

uint64_t PagePool::bytes_of(std::span<const size_t> pages) const {
  uint64_t bytes = 0;
  for (size_t i = 0; i < streams_.size(); ++i) bytes += pages[i] * streams_[i].page_bytes;
  return bytes;
}

void PagePool::add_free_page(size_t stream) {
  const uint64_t size = streams_[stream].page_bytes;
  PUNA_ASSERT(held_bytes_ + size <= limit_);
  for (size_t other = 0; other < streams_.size(); ++other) {
    for (; bytes_ + size > limit_ && !free_[other].empty(); free_[other].pop_back()) {
      discarded_.push_back(free_[other].back());
      memory_.discard_page(discarded_.back());
      bytes_ -= streams_[other].page_bytes;
    }
  }
  if (discarded_.empty()) {
    pages_.emplace_back();
    discarded_.push_back(PageId(pages_.size()) - 1);
  }
  free_[stream].reserve(pages_.capacity());  // so that releasing cannot fail
  memory_.assign_page(discarded_.back(), int(stream));
  free_[stream].push_back(discarded_.back());
  pages_[discarded_.back()].stream = stream;
  discarded_.pop_back();
  bytes_ += size;
}

PageId PagePool::take(size_t stream, Holder holder) {
  if (free_[stream].empty()) add_free_page(stream);
  const PageId page = free_[stream].back();
  free_[stream].pop_back();
  held_bytes_ += streams_[stream].page_bytes;
  share(page, holder);
  return page;
}

void PagePool::share(PageId page, Holder holder) noexcept {
  if (page != kNoPage && ++pages_[page].holders[holder] == 1 && holder == kSequence) {
    busy_bytes_ += streams_[pages_[page].stream].page_bytes;
  }
}

void PagePool::release(PageId page, Holder holder) noexcept {
  if (page == kNoPage) return;
  Page& entry = pages_[page];
  const uint64_t size = streams_[entry.stream].page_bytes;
  if (--entry.holders[holder] == 0 && holder == kSequence) busy_bytes_ -= size;
  if (entry.all_holders() > 0) return;
  held_bytes_ -= size;
  free_[entry.stream].push_back(page);
}

}  // namespace puna
