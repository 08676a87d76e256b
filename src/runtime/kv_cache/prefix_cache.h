#pragma once

#include <functional>

#include "runtime/kv_cache/disk_cache.h"
#include "runtime/kv_cache/sequence.h"

namespace puna {

// A prompt's tokens, with the digest of all that precedes each page. `tokens` must outlive it.
class Prefix {
 public:
  // `root` is a digest of all else that decides the pages, and of who may share them.
  Prefix(const Digest& root, std::span<const Token> tokens);

  std::span<const Token> tokens() const { return tokens_; }
  const Digest& before(size_t page) const { return digests_[page]; }

 private:
  std::span<const Token> tokens_;
  std::vector<Digest> digests_;
};

// Keeps KV pages for later prompts with the same prefix, in the pool and optionally on disk. A page
// is never changed while the cache holds it. `pool` and `disk` must outlive it.
class PrefixCache {
 public:
  PrefixCache(PagePool& pool, DiskCache* disk);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;
  ~PrefixCache();

  struct Match {
    int cells = 0;     // the length of the prefix that a sequence can resume from
    int attended = 0;  // what `cells` would be if no recurrent state were needed
  };
  Match match(const Prefix& prefix) const;

  // `cells` in the next three is that of a Match. This gives the bytes of the match's whole pages
  // that a running sequence holds already.
  uint64_t busy_bytes(const Prefix& prefix, int cells);
  // Loads the match's pages from the disk, for about `seconds`. Returns true once all are in the
  // pool. After false, match again, since a file may have been bad.
  bool fetch(const Prefix& prefix, int cells, double seconds);
  Sequence resume(const Prefix& prefix, int cells);

  // Caches the sequence's whole pages. With `to_end`, also its partial page and its recurrent
  // state.
  void add(const Digest& root, const Sequence& sequence, bool to_end);

  // Evicts pages, the least recently used first, until `is_enough`. Returns false if it never was.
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
