#pragma once

#include "text/grammar/horizon.h"
#include "text/grammar/trie_walker.h"

namespace puna {

// Finds the tokens that may follow a state. It serves one parser, and a copy serves that one's
// copy.
class Masks {
 public:
  Masks(Earley& parser, const TokenTrie& tokens);

  // Valid until the next call.
  const TokenBits& after(Earley& parser, State state);

 private:
  // What tokens do inside a terminal. It is the same wherever the terminal stands in the grammar.
  struct Interior {
    TokenBits tokens;
    TrieWalker::Exits exits = {};
  };

  State blurred(Earley& parser, State state);
  size_t find_text_tokens(Earley& parser, State state);
  const Interior* interior_of(Earley& parser, Expr rest, uint8_t plain_length);
  size_t add_named_tokens(Earley& parser, State state);

  const TokenTrie* tokens_;
  Horizon horizon_;
  TrieWalker walker_;
  std::unordered_map<State, std::shared_ptr<const TokenBits>> known_;
  std::unordered_map<uint64_t, std::shared_ptr<const Interior>> interiors_;
  size_t cached_bytes_ = 0;  // of both, which are dropped between masks once they are large
  TokenBits bits_;
  State state_of_bits_ = State::dead;
};

}  // namespace puna
