#pragma once

#include "text/grammar/expressions.h"

namespace puna {

class WorkBudget;

struct RegexNode {
  enum Kind { characters, sequence, either, repeat, start, end, ahead, not_ahead } kind = sequence;
  // The characters, as each dialect reads them.
  CodeRanges ecma = {};
  CodeRanges python = {};
  std::vector<RegexNode> parts = {};
  int least = 0;
  int most = 0;
  // Here or anywhere inside.
  bool has_anchor = false;
  bool has_look_ahead = false;
};

// Reads ECMA-262's syntax, by code points. An error has the place in the pattern.
RegexNode read_regex(std::string_view pattern, WorkBudget& budget);

}  // namespace puna
