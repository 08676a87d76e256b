#include "runtime/kv_cache/sequence.h"

#include <algorithm>

namespace puna {

void Sequence::append(std::span<const Token> tokens) {
  pages_.grow(int(tokens.size()));
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Sequence::rewind(int size) {
  size = std::min(size, this->size());
  // An encoder's tokens attend to each other in both directions, so they stay or go together.
  if (size < prefix_size || !pages_.can_cut(size)) size = prefix_size = 0;
  take_back(size);
}

void Sequence::take_back(int size) {
  pages_.cut(size);
  tokens_.resize(size);
}

}  // namespace puna
