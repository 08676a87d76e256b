#pragma once

#include "runtime/speculation/drafter.h"
#include "text/grammar/matcher.h"

namespace puna {

// Follows a reply and its draft through a grammar. It has its own copy of the matcher, so
// that drafting spends none of the reply's work budget. Any function may throw a Refusal.
class GrammarGuide {
 public:
  explicit GrammarGuide(Matcher matcher)
      : matcher_(std::move(matcher)), verified_(matcher_.state()) {}

  // Drops the draft, and advances by these verified tokens.
  void follow(std::span<const Token> tokens);
  // Returns false, and changes nothing, if the grammar forbids the token.
  bool take_draft_token(Token token) { return matcher_.take(token); }

  bool allows(Token token);
  std::span<const uint32_t> mask() { return matcher_.mask(); }
  // Whether only one byte may come next, white space apart.
  bool is_narrow();
  // The next token of the text that the grammar forces after `previous`, with the usual spaces.
  std::optional<DraftToken> forced_token(Token previous);

 private:
  Matcher matcher_;
  State verified_;
};

// Jump-forward decoding: proposes the text that the grammar forces.
class ForcedDrafter final : public Drafter {
 public:
  std::optional<DraftToken> propose(const DraftText& draft) override {
    return draft.guide == nullptr ? std::nullopt : draft.guide->forced_token(draft.tokens.back());
  }
};

}  // namespace puna
