#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/page.h"

namespace puna {

// Counts the holders of each page, under a limit in bytes. A freed page is used again before a new
// one, so that memory follows use. `memory` must outlive the pool.
class PagePool {
 public:
  enum Holder { kSequence, kCache };

  PagePool(std::vector<StreamShape> streams, uint64_t limit, PageMemory& memory);

  std::span<const StreamShape> streams() const { return streams_; }
  PageMemory& memory() const { return memory_; }
  uint64_t limit() const { return limit_; }
  uint64_t held_bytes() const { return held_bytes_; }
  // Of the pages that a sequence holds. The others could be freed.
  uint64_t busy_bytes() const { return busy_bytes_; }
  // Of this many pages in each stream.
  uint64_t bytes_of(std::span<const size_t> pages) const;
  bool is_busy(PageId page) const { return pages_[page].holders[kSequence] > 0; }
  bool is_shared(PageId page) const { return pages_[page].all_holders() > 1; }

  PageId take(size_t stream, Holder holder = kSequence);
  // These two pass over kNoPage.
  void share(PageId page, Holder holder = kSequence) noexcept;
  void release(PageId page, Holder holder = kSequence) noexcept;

 private:
  struct Page {
    size_t stream = 0;
    int holders[2] = {};

    int all_holders() const { return holders[kSequence] + holders[kCache]; }
  };

  void add_free_page(size_t stream);

  std::vector<StreamShape> streams_;
  uint64_t limit_;
  PageMemory& memory_;
  uint64_t bytes_ = 0;  // free pages included
  uint64_t held_bytes_ = 0;
  uint64_t busy_bytes_ = 0;
  std::vector<Page> pages_;
  std::vector<std::vector<PageId>> free_;  // by stream
  std::vector<PageId> discarded_;
};

}  // namespace puna
