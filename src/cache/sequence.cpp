#include "cache/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace puna {
namespace {

size_t pages_for(size_t cells) { return divide_up<size_t>(cells, kPageCells); }

}  // namespace

Sequence::Sequence(const Sequence& other)
    : pool_(other.pool_), tokens_(other.tokens_), pages_(other.pages_) {
  pages_.resize(pages_for(tokens_.size()));
  for (const PageId page : pages_) pool_->share(page);
}

bool Sequence::must_copy_last_page() const {
  return size() % kPageCells != 0 && pool_->is_shared(pages_[size() / kPageCells]);
}

size_t Sequence::pages_to_grow(int count) const {
  const size_t needed = std::max(pages_for(tokens_.size() + count), pages_.size());
  return needed - pages_.size() + (must_copy_last_page() ? 1 : 0);
}

void Sequence::make_room(int count, const CopyPage& copy) {
  if (must_copy_last_page()) {
    Sequence holder(*pool_);  // of whichever page is left over, even if the copy fails
    holder.pages_ = {pool_->take()};
    PageId& last = pages_[size() / kPageCells];
    copy(last, holder.pages_[0]);
    std::swap(last, holder.pages_[0]);
  }
  while (pages_.size() < pages_for(tokens_.size() + count)) pages_.push_back(pool_->take());
}

void Sequence::append(std::span<const Token> tokens) {
  PUNA_ASSERT(pages_for(tokens_.size() + tokens.size()) <= pages_.size());
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Sequence::truncate(int size) {
  tokens_.resize(std::min<size_t>(size, tokens_.size()));
  for (; pages_.size() > pages_for(tokens_.size()); pages_.pop_back())
    pool_->release(pages_.back());
}

}  // namespace puna
