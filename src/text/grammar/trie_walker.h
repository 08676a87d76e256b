#pragma once

#include "text/grammar/earley.h"

namespace puna {

// Walks the token trie in step with the parser, and caches the parser's transitions in a table.
class TrieWalker {
 public:
  // The bytes down to `node` lead to `state`.
  struct Visit {
    uint32_t node;
    State state;
  };

  // The nodes on the way at which the state was a match.
  struct Exits {
    static constexpr size_t kMost = 8192;  // one more, and the walk gives up

    std::vector<uint32_t> nodes;
  };

  explicit TrieWalker(const TokenTrie& tokens) : tokens_(&tokens) {}

  // Sets the bit of each token below `starts` that keeps the state alive, and returns how many
  // nodes it tried. It may leave out the tokens of the slice of `plain_length`.
  size_t walk(Earley& parser, std::span<const Visit> starts, uint8_t plain_length, TokenBits& bits,
              Exits* exits = nullptr);

 private:
  uint32_t add_row(Earley& parser, State state);
  State add_transition(Earley& parser, State from, uint8_t byte);

  const TokenTrie* tokens_;
  std::vector<uint32_t> row_of_;    // for each state: 0 until it has a row
  std::vector<State> transitions_;  // a row has one for each byte
  std::vector<ByteSet> cuts_;       // for each row
  std::vector<Visit> level_, next_level_;
};

}  // namespace puna
