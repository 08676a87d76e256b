#pragma once

#include <optional>

#include "text/grammar/expressions.h"

namespace puna {

inline constexpr int32_t kLastCode = 0x10ffff;

// Sorts and joins ranges of code points or token ids, which may overlap.
CodeRanges merged(CodeRanges ranges);
CodeRanges union_of(CodeRanges a, const CodeRanges& b);
CodeRanges intersection_of(const CodeRanges& a, const CodeRanges& b);
// All other characters.
CodeRanges complement_of(const CodeRanges& ranges);
// The first range that does not end before `code`, or null.
const CodeRange* range_from(const CodeRanges& ranges, int32_t code);
bool holds(const CodeRanges& ranges, int32_t code);

// A Unicode general category, by a name such as L, Lu or Uppercase_Letter.
std::optional<CodeRanges> general_category(std::string_view name);

}  // namespace puna
