#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/patterns/nfa.h"
#include "text/tokenizer/traits.h"

namespace puna {

// A literal, a regex or a class of characters to search text for. The text may be any bytes: to a
// regex, a byte that is not valid UTF-8 is one control character.
class Pattern {
 public:
  static constexpr char kInvalidByteStandIn = '\x1A';

  Pattern() = default;  // matches nothing
  static Pattern literal(std::string_view text);
  static Pattern regex(std::string_view oniguruma_syntax);
  // Any one character that has `trait`.
  static Pattern character(Trait trait);

  // Visits the matches in `text`, ascending and disjoint. Some may be empty.
  template <class Visit>
  void for_each_match(std::string_view text, const Visit& visit) const {
    if (regex_) {
      if (!text.empty()) for_each_regex_match(text, std::cref(visit));
    } else if (trait_) {
      for (size_t at = 0, end = 0; (at = find_trait(text, end, *trait_)) < text.size();) {
        end = at + character_at(text, at).size;
        visit(ByteRange{at, end});
      }
    } else if (!literal_.empty()) {
      for (size_t at = 0; (at = find_literal(text, at)) != text.npos; at += literal_.size()) {
        visit(ByteRange{at, at + literal_.size()});
      }
    }
  }
  // Replaces `matches` with the same.
  void find_all(std::string_view text, std::vector<ByteRange>& matches) const;

  // Null unless this is a regex that has an NFA.
  const Nfa* nfa() const;
  // A bit for each atom of that NFA, set if the atom matches the character.
  uint64_t atoms_that_take(int32_t code) const;

 private:
  class Regex;
  struct Atoms;

  void for_each_regex_match(std::string_view text,
                            const std::function<void(ByteRange)>& visit) const;
  size_t find_literal(std::string_view text, size_t from) const {
    return literal_.size() == 1 ? text.find(literal_[0], from) : text.find(literal_, from);
  }

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
  std::shared_ptr<const Atoms> atoms_;
  std::optional<Trait> trait_;
};

}  // namespace puna
