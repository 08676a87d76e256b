#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// In a reply's bytes, a control token's text is wrapped in two bytes that UTF-8 never uses, so that
// ordinary text with the same letters is not mistaken for it.
inline constexpr char kControlStart = '\xFF';
inline constexpr char kControlEnd = '\xFE';
std::string as_control(std::string_view piece);

inline constexpr int kMostSpaces = 8;  // that a space in a delimiter's pattern matches

// Whether a text starts with a delimiter. `partial` means that the text ends too soon to tell.
struct Match {
  enum Kind { no, partial, yes } kind = no;
  size_t size = 0;

  explicit operator bool() const { return kind == yes; }
  // The better of two matches; the left one wins a tie.
  Match operator|(const Match& other) const { return other.kind > kind ? other : *this; }
};

Match match_literal(std::string_view text, std::string_view literal);

// A tag such as <think> or <tool_call>, used by both the reply's parser and its grammar. In the
// pattern, a space matches a little white space or none, and `#` an id. Neither may come last.
class Delimiter {
 public:
  Delimiter(const char* pattern) : pattern_(pattern) {}
  Delimiter(std::string pattern) : pattern_(std::move(pattern)) {}

  // Finds the parts of the pattern that are control tokens in this vocabulary.
  void bind_controls(const Tokenizer& tokenizer);
  const std::vector<Token>& controls() const { return controls_; }
  // The delimiter as plain text, without its optional leading white space.
  std::string plain() const;

  Match match(std::string_view text) const;
  Symbol symbol(Grammar& grammar) const;
  // The plain texts that match: none, if the delimiter has a control token.
  Expr texts(Expressions& expressions) const;

 private:
  std::string pattern_;
  std::vector<Token> controls_;
};

// Alternatives, of which any one may match.
using Delimiters = std::vector<Delimiter>;

Match match_any(const Delimiters& delimiters, std::string_view text);
Symbol symbol_of(const Delimiters& delimiters, Grammar& grammar);
Expr texts_of(const Delimiters& delimiters, Expressions& expressions);
Expr few_spaces(Expressions& expressions);

// Unwraps a reply's bytes: control tokens become their text if `shown`, and are dropped if not.
std::string with_controls(std::string_view bytes, bool shown);

}  // namespace puna
