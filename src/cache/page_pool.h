#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/page.h"

namespace puna {

// Counts the holders of each page, under a limit in bytes. A page belongs to one stream for good,
// and a freed one is used again before a new one, so that memory follows use.
class PagePool {
 public:
  PagePool(std::vector<StreamShape> streams, uint64_t limit);

  std::span<const StreamShape> streams() const { return streams_; }
  uint64_t limit() const { return limit_; }
  uint64_t held_bytes() const;
  // The bytes that the pool would come to, with this many more pages held in each stream.
  uint64_t bytes_with(std::span<const size_t> more_pages) const;
  bool is_shared(PageId page) const { return pages_[page].holders > 1; }

  PageId take(size_t stream);
  // These two pass over kNoPage.
  void share(PageId page);
  void release(PageId page) noexcept;

 private:
  struct Page {
    size_t stream;
    int holders;
  };

  std::vector<StreamShape> streams_;
  uint64_t limit_;
  uint64_t bytes_ = 0;
  std::vector<Page> pages_;
  std::vector<std::vector<PageId>> free_;  // by stream
};

}  // namespace puna
