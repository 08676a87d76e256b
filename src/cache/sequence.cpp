#include "cache/sequence.h"

#include <algorithm>

namespace puna {
namespace {

constexpr size_t kMostCheckpoints = 4;

}  // namespace

void Sequence::append(std::span<const Token> tokens, const CopyPage& copy) {
  pages_.grow(int(tokens.size()), copy);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Sequence::rewind(int size) {
  size = std::min(size, this->size());
  if (size < prefix_size) size = prefix_size = 0;  // each token of a prefix has seen all the others
  while (!checkpoints_.empty() && checkpoints_.back().cells() > size) {
    if (!pages_.can_cut(size)) pages_ = checkpoints_.back();  // its windows may reach further back
    checkpoints_.pop_back();
  }
  if (pages_.can_cut(size)) {
    pages_.cut(size);
  } else if (!checkpoints_.empty()) {
    pages_ = checkpoints_.back();
  } else {
    pages_.cut(prefix_size = 0);
  }
  tokens_.resize(pages_.cells());
}

void Sequence::save_checkpoint() {
  if (!pages_.forgets() || (!checkpoints_.empty() && checkpoints_.back().cells() == size())) return;
  checkpoints_.push_back(pages_);
  if (checkpoints_.size() > kMostCheckpoints) checkpoints_.pop_front();
}

}  // namespace puna
