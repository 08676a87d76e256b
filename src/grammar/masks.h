#pragma once

#include "grammar/earley.h"
#include "grammar/horizon.h"

namespace puna {

// Finds the tokens that may follow a state. It serves one parser, and a copy serves that one's
// copy.
class Masks {
 public:
  Masks(Earley& parser, const TokenTrie& tokens);

  // Valid until the next call.
  const TokenBits& after(Earley& parser, State state);

 private:
  struct Visit {
    uint32_t node;
    State state;
  };

  State blurred(Earley& parser, State state);
  size_t add_text_tokens(Earley& parser, State state);
  size_t add_named_tokens(Earley& parser, State state);
  size_t walk(Earley& parser, State state, uint8_t plain_length);
  uint32_t add_row(Earley& parser, State state);
  State add_transition(Earley& parser, State from, uint8_t byte);

  const TokenTrie* tokens_;
  Horizon horizon_;
  // These caches are dropped between masks, once they are large.
  std::vector<uint32_t> row_of_;    // for each state: 0 until it has a row
  std::vector<State> transitions_;  // a row has one for each byte
  std::vector<ByteSet> cuts_;       // for each row
  std::unordered_map<State, std::shared_ptr<const TokenBits>> known_;

  TokenBits bits_;
  std::vector<Visit> level_, next_level_;
};

}  // namespace puna
