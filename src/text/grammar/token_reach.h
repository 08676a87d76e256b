#pragma once

#include <unordered_map>

#include "text/grammar/expression_store.h"

namespace puna {

// Simplifies expressions by what one token can reach, so that more states share a mask. Its cached
// answers hold for one store, and for copies of that store.
class TokenReach {
 public:
  TokenReach(Expressions& expressions, uint32_t longest_piece);

  // An expression that allows the same next tokens as `set`, with repeat counts beyond any token's
  // length made unbounded. So all but the end of a length-limited string shares one mask.
  Expr simplified(ExpressionStore& store, Expr set, int depth = 0);

  // A lower bound on how many plain characters `set` allows next, whichever they are.
  uint32_t plain_run(ExpressionStore& store, Expr set, int depth = 0);

 private:
  Expr simplify_anew(ExpressionStore& store, Expr set, int depth);
  uint32_t plain_run_anew(ExpressionStore& store, Expr set, int depth);
  bool is_idle_limit(ExpressionStore& store, Expr limit, Expr set) const;

  uint32_t reach_;  // more bytes than any token has
  Expr plain_character_;
  std::unordered_map<Expr, Expr> simplified_;
  std::unordered_map<Expr, uint32_t> plain_runs_;
};

}  // namespace puna
