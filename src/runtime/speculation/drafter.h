#pragma once

#include <optional>
#include <span>

#include "base/token.h"

namespace puna {

class GrammarGuide;

// A text whose next token is to be guessed.
struct Draft {
  std::span<const Token> tokens;
  int guessed = 0;                // how many of the last of them are guesses themselves
  GrammarGuide* guide = nullptr;  // at their end; null with no grammar

  std::span<const Token> certain() const { return tokens.first(tokens.size() - guessed); }
};

struct Guess {
  Token token;
  // Guesses on the same grounds are right about as often. Until that is known, `chance` stands for
  // it.
  int grounds;
  double chance;
};

// Guesses for one reply. From call to call, the certain tokens only grow.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Whether a guess takes time that counts beside a step of the model.
  virtual bool is_costly() const { return false; }
  virtual std::optional<Guess> guess(const Draft& draft) = 0;
};

}  // namespace puna
