#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/token.h"
#include "cache/page_pool.h"

namespace puna {

// The tokens that have been computed, and the pages that hold their keys and values. A copy shares
// the pages until either writes to one. The pool must outlive it.
class Sequence {
 public:
  using CopyPage = std::function<void(PageId from, PageId to)>;

  explicit Sequence(PagePool& pool) : pool_(&pool) {}
  Sequence(const Sequence& other);
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() { truncate(0); }

  int size() const { return int(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const PageId> pages() const { return pages_; }

  // Growing has three steps: ask what it takes, make room, and append once the cells are computed.
  size_t pages_to_grow(int count) const;
  void make_room(int count, const CopyPage& copy);
  void append(std::span<const Token> tokens);

  // Also gives back room that was made and not used.
  void truncate(int size);

 private:
  bool must_copy_last_page() const;

  PagePool* pool_;
  std::vector<Token> tokens_;
  std::vector<PageId> pages_;
};

}  // namespace puna
