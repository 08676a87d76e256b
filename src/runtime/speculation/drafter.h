#pragma once

#include <optional>
#include <span>

#include "base/token.h"

namespace puna {

class GrammarGuide;

// The text that a drafter continues: verified tokens, and then the draft so far.
struct DraftText {
  std::span<const Token> tokens;
  int drafted = 0;                // how many of the last tokens are draft tokens
  GrammarGuide* guide = nullptr;  // at the end of `tokens`; null with no grammar

  std::span<const Token> verified() const { return tokens.first(tokens.size() - drafted); }
};

struct DraftToken {
  Token token;
  int category;   // a drafter's tokens of one category are accepted about equally often
  double chance;  // of being accepted: the prior, which is corrected by how its category has done
};

// Proposes draft tokens for one reply. From call to call, the verified tokens only grow.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Whether drafting a token takes time that matters beside a step of the model.
  virtual bool is_costly() const { return false; }
  virtual std::optional<DraftToken> propose(const DraftText& text) = 0;
};

}  // namespace puna
