#pragma once

#include "text/grammar/token_reach.h"
#include "text/grammar/trie_walker.h"

namespace puna {

// Computes and caches token masks: the tokens that may follow a parser state. It belongs to one
// parser, and is copied along with it.
class Masks {
 public:
  Masks(Earley& parser, const TokenTrie& tokens);

  // Valid until the next call.
  const TokenBits& after(Earley& parser, State state);

 private:
  // The tokens that fit inside one terminal, and the trie nodes at which it may end. Both are the
  // same wherever the terminal stands in the grammar, so they are cached.
  struct Interior {
    TokenBits tokens;
    TrieWalker::Exits exits = {};
  };

  State simplified(Earley& parser, State state);
  size_t find_text_tokens(Earley& parser, State state);
  const Interior* interior_of(Earley& parser, Expr rest, uint8_t plain_length);
  size_t add_named_tokens(Earley& parser, State state);

  const TokenTrie* tokens_;
  TokenReach reach_;
  TrieWalker walker_;
  std::unordered_map<State, std::shared_ptr<const TokenBits>> known_;
  std::unordered_map<uint64_t, std::shared_ptr<const Interior>> interiors_;
  size_t cached_bytes_ = 0;  // of both caches, which are cleared once large
  TokenBits bits_;
  State state_of_bits_ = State::dead;
};

}  // namespace puna
