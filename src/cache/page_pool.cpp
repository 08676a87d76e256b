#include "cache/page_pool.h"

#include "base/error.h"

namespace puna {

PageId PagePool::take() {
  PUNA_ASSERT(available() > 0);
  if (free_.empty()) {
    free_.push_back(PageId(holders_.size()));
    holders_.push_back(0);
    free_.reserve(holders_.capacity());  // so that releasing cannot fail
  }
  const PageId page = free_.back();
  free_.pop_back();
  holders_[page] = 1;
  return page;
}

void PagePool::release(PageId page) noexcept {
  if (--holders_[page] == 0) free_.push_back(page);
}

}  // namespace puna
