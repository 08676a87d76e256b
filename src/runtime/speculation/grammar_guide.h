#pragma once

#include "runtime/speculation/drafter.h"
#include "text/grammar/matcher.h"

namespace puna {

// Follows a reply, and guesses beyond it, through a grammar. It has its own copy of the matcher, so
// that guessing spends none of the reply's work budget. Any function may throw a Refusal.
class GrammarGuide {
 public:
  explicit GrammarGuide(Matcher matcher)
      : matcher_(std::move(matcher)), certain_(matcher_.state()) {}

  // Takes back the guesses, and goes on with these tokens of the reply.
  void follow(std::span<const Token> tokens);
  // False, and no change, if the token may not come next.
  bool take_guess(Token token) { return matcher_.take(token); }

  bool allows(Token token);
  std::span<const uint32_t> mask() { return matcher_.mask(); }
  // Whether only one byte may come next, white space apart.
  bool is_narrow();
  // The next token of the text that the grammar forces after `previous`, with the usual spaces.
  std::optional<Guess> forced_token(Token previous);

 private:
  Matcher matcher_;
  State certain_;
};

class ForcedDrafter final : public Drafter {
 public:
  std::optional<Guess> guess(const Draft& draft) override {
    return draft.guide == nullptr ? std::nullopt : draft.guide->forced_token(draft.tokens.back());
  }
};

}  // namespace puna
