#pragma once

#include <map>

#include "text/schema/shapes.h"

namespace puna::schema {

enum class Spelling {
  plain,
  json,  // what stands between the quotes
};

// Sets of strings as expressions. In JSON, a string that only has a length may use any escape. All
// others have one spelling for each character, so that sets can be taken from each other and no
// escape can disguise a key.
class Strings {
 public:
  explicit Strings(Expressions& expressions) : expressions_(expressions) {}

  // Throws if the pattern is malformed or cannot be enforced.
  const Language* pattern(const std::string& source);

  Expr spell(const StringShape& shape, Spelling spelling);
  Expr spell(std::string_view text, Spelling spelling);

  // Whether `text` fits the shape. Where a format's standard leaves doubt, returns `!is_sure`.
  bool has(const StringShape& shape, std::string_view text, bool is_sure);
  bool is_surely_empty(const StringShape& shape);

 private:
  // With `is_generous`, the result matches whatever any regex dialect would match.
  Expr parse(const std::string& pattern, Spelling spelling, bool is_generous);
  Expr character(const CodeRanges& ranges, Spelling spelling);
  Expr any_json_character();
  Expr any_of(const Names& names, Spelling spelling);
  Expr filter(const StringShape& shape, Spelling spelling, bool is_sure);

  Expressions& expressions_;
  std::map<std::string, Language> patterns_;
  std::map<std::tuple<const std::string*, Spelling, bool>, Expr> parsed_;
  Expr any_json_character_ = Expr::nothing;
};

}  // namespace puna::schema
