#pragma once

#include <unordered_map>

#include "text/grammar/expression_store.h"

namespace puna {

// What an expression looks like within the length of one token. Its answers hold for one store, and
// for copies of it.
class Horizon {
 public:
  Horizon(Expressions& expressions, uint32_t longest_piece);

  // One that no token can tell from `set`, with counts that no token can reach taken out. So all
  // but the end of a long string shares one mask.
  Expr blurred(ExpressionStore& store, Expr set, int depth = 0);

  // Any text of up to this many plain characters starts a match. The true number may be greater.
  uint32_t plain_run(ExpressionStore& store, Expr set, int depth = 0);

 private:
  Expr blur_anew(ExpressionStore& store, Expr set, int depth);
  uint32_t plain_run_anew(ExpressionStore& store, Expr set, int depth);
  bool is_idle_limit(ExpressionStore& store, Expr limit, Expr set) const;

  uint32_t reach_;  // more bytes than any token has
  Expr plain_character_;
  std::unordered_map<Expr, Expr> blurred_;
  std::unordered_map<Expr, uint32_t> plain_runs_;
};

}  // namespace puna
