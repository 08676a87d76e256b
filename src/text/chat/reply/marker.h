#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// In a reply's bytes, a control token stands between two bytes that UTF-8 lacks. So the same
// letters as plain text are not taken for it.
inline constexpr char kControlStart = '\xFF';
inline constexpr char kControlEnd = '\xFE';
std::string as_control(std::string_view piece);

inline constexpr std::string_view kSpaces = " \n\t\r";
inline constexpr int kMostSpaces = 8;

// How the start of a text compares with something that it may begin with.
struct Match {
  enum Kind { no, too_early, yes } kind = no;
  size_t size = 0;

  explicit operator bool() const { return kind == yes; }
  // The first of the two that matches.
  Match operator|(const Match& other) const { return other.kind > kind ? other : *this; }
};

Match match_literal(std::string_view text, std::string_view literal);

// Fixed text in a reply, for its parser and its grammar alike. A space stands for a little white
// space or none, and `#` for an id. Neither may come last.
class Marker {
 public:
  Marker(const char* pattern) : pattern_(pattern) {}
  Marker(std::string pattern) : pattern_(std::move(pattern)) {}

  // Notes which of its parts are control tokens in this vocabulary.
  void spell(const Tokenizer& tokenizer);
  const std::vector<Token>& controls() const { return controls_; }
  // Without the white space that it allows at its start.
  std::string plain() const;

  Match match(std::string_view text) const;
  Symbol symbol(Grammar& grammar) const;
  // The plain texts that match, which are none if it has a control token.
  Expr texts(Expressions& expressions) const;

 private:
  std::string pattern_;
  std::vector<Token> controls_;
};

// Any one of them.
using Markers = std::vector<Marker>;

Match match_any(const Markers& markers, std::string_view text);
Symbol symbol_of(const Markers& markers, Grammar& grammar);
Expr texts_of(const Markers& markers, Expressions& expressions);
Expr few_spaces(Expressions& expressions);

// With each control token as its letters, or left out.
std::string with_controls(std::string_view bytes, bool shown);

}  // namespace puna
