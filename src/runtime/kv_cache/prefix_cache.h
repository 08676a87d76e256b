#pragma once

#include <functional>

#include "base/clock.h"
#include "runtime/kv_cache/disk_cache.h"
#include "runtime/kv_cache/sequence.h"

namespace puna {

// A text, with the digests that its pages go by. `tokens` must outlive it.
class Prefix {
 public:
  // `root` stands for all else that decides the pages, and for who may use them.
  Prefix(const Digest& root, std::span<const Token> tokens);

  std::span<const Token> tokens() const { return tokens_; }
  const Digest& before(size_t page) const { return digests_[page]; }

 private:
  std::span<const Token> tokens_;
  std::vector<Digest> digests_;
};

// Keeps computed pages for later sequences that begin alike, in the pool and perhaps on disk. A
// page is never changed while the cache holds it. Both arguments must outlive it.
class PrefixCache {
 public:
  PrefixCache(PagePool& pool, DiskCache* disk);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;
  ~PrefixCache();

  struct Match {
    int cells = 0;     // from where a sequence can go on
    int attended = 0;  // as far as it could, if it needed no recurrent state
  };
  Match match(const Prefix& prefix) const;

  // The next three take the `cells` of a match.
  // Of its whole pages, those that a sequence already holds.
  uint64_t busy_bytes(const Prefix& prefix, int cells);
  // Brings its pages in from the disk, for about `seconds`. True once all are in the pool. After
  // false, match again, since a file may have been bad.
  bool fetch(const Prefix& prefix, int cells, double seconds);
  Sequence resume(const Prefix& prefix, int cells);

  // Keeps the sequence's whole pages. With `to_end`, also its last page and its recurrent state.
  void add(const Digest& root, const Sequence& sequence, bool to_end);

  // Forgets pages, the least recently used first, until `is_enough`. False if it never was.
  bool evict_until(const std::function<bool()>& is_enough);

 private:
  struct Place {
    size_t stream;
    size_t page;  // in the stream's table
    PageKey key;
  };

  PageKey key(const Prefix& prefix, size_t stream, size_t page, int cells) const;
  int reach(const PageKey& wanted) const;
  std::vector<Place> places(const Prefix& prefix, int cells, bool only_visible) const;
  void keep(PageKey key, PageId page, uint64_t time);
  void forget(PageIndex<PageId>::Item& item);

  PagePool& pool_;
  DiskCache* disk_;
  PageIndex<PageId> pages_;
  uint64_t time_ = 0;
};

}  // namespace puna
