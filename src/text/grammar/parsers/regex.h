#pragma once

#include <functional>

#include "text/grammar/expressions.h"

namespace puna {

struct RegexOptions {
  // As in JSON Schema: the pattern may match anywhere in the text, unless its anchors say not.
  bool searches = false;
  // The bytes that stand for one of these characters, where that is not plain UTF-8.
  std::function<Expr(const CodeRanges&)> spell = {};
  // Where ECMA-262 and Python disagree, match what either does, not only what both do. This is for
  // a pattern that will be negated.
  bool is_generous = false;
};

// Compiles a regex. Throws if it is malformed, or names a feature that cannot be enforced exactly.
Expr parse_regex(Expressions& expressions, std::string_view pattern,
                 const RegexOptions& options = {});

}  // namespace puna
