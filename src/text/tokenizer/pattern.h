#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"

namespace puna {

// A literal, a regex or a class of characters to search text for. The text may be any bytes: to a
// regex, a byte that is not valid UTF-8 is one control character.
class Pattern {
 public:
  Pattern() = default;  // matches nothing
  static Pattern literal(std::string_view text);
  static Pattern regex(std::string_view oniguruma_syntax);
  // Any one character that `accepts`.
  static Pattern character(bool (*accepts)(int32_t code));

  // Visits the matches in `text`, ascending and disjoint. Some may be empty.
  void for_each_match(std::string_view text, const std::function<void(ByteRange)>& visit) const;
  // Replaces `matches` with the same.
  void find_all(std::string_view text, std::vector<ByteRange>& matches) const;

 private:
  class Regex;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
  bool (*accepts_)(int32_t code) = nullptr;
};

}  // namespace puna
