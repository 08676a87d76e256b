#pragma once

#include <cstddef>
#include <vector>

#include "base/page.h"

namespace puna {

// Counts the holders of each page. A freed page is used again before a new one, so that memory
// follows use.
class PagePool {
 public:
  explicit PagePool(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }
  size_t available() const { return capacity_ - holders_.size() + free_.size(); }
  bool is_shared(PageId page) const { return holders_[page] > 1; }

  PageId take();  // one must be available
  void share(PageId page) { ++holders_[page]; }
  void release(PageId page) noexcept;

 private:
  size_t capacity_;
  std::vector<int> holders_;
  std::vector<PageId> free_;
};

}  // namespace puna
