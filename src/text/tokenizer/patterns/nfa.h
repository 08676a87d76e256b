#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace puna {

// A regex as a Thompson NFA (nondeterministic finite automaton), with its choices in order.
struct Nfa {
  static constexpr size_t kMaxAtoms = 64;

  struct Node {
    enum Kind : uint8_t { match, choice, take, ahead, not_ahead } kind = match;
    uint8_t atom = 0;  // what the next character is tested against
    uint16_t next = 0;
    uint16_t second = 0;  // of a choice: where to go if `next` leads to no match
  };

  // From a valid pattern in PCRE2's dialect. There is none for a pattern that is large, may match
  // nothing, or has an anchor, an atomic group, a look-behind or a look-ahead past one character.
  static std::optional<Nfa> from_pcre2(std::string_view pattern);

  std::vector<std::string> atoms;  // patterns for one character, such as \p{L}
  std::vector<Node> nodes;
  uint16_t start = 0;
};

}  // namespace puna
