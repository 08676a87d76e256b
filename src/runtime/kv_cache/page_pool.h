#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/page.h"

namespace puna {

// Allocates the KV cache's pages under a limit in bytes, and counts the references to each. A freed
// page is reused before a new one is made, so that memory follows use. `memory` must outlive it.
class PagePool {
 public:
  enum Holder { kSequence, kCache };

  PagePool(std::vector<StreamShape> streams, uint64_t limit, PageMemory& memory);

  std::span<const StreamShape> streams() const { return streams_; }
  PageMemory& memory() const { return memory_; }
  uint64_t limit() const { return limit_; }
  uint64_t held_bytes() const { return held_bytes_; }
  // The part of `held_bytes` that sequences hold. The rest is the prefix cache's, and can be
  // evicted.
  uint64_t busy_bytes() const { return busy_bytes_; }
  // The size of `pages[i]` pages of each stream i.
  uint64_t bytes_of(std::span<const size_t> pages) const;
  bool is_busy(PageId page) const { return pages_[page].holders[kSequence] > 0; }
  bool is_shared(PageId page) const { return pages_[page].all_holders() > 1; }

  PageId take(size_t stream, Holder holder = kSequence);
  // These add and drop a reference. Both ignore kNoPage.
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
