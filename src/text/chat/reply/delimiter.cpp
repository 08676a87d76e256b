#include "text/chat/reply/delimiter.h"

#include <algorithm>

namespace puna {
namespace {

constexpr std::string_view kIdLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
constexpr int kMostIdLetters = 64;

Expr run_of(Expressions& expressions, std::string_view letters, int most) {
  ByteSet set;
  for (const char letter : letters) set.add(uint8_t(letter));
  return expressions.repeat(expressions.byte_of(set), 0, most);
}

Expr plain_texts(Expressions& expressions, std::string_view pattern) {
  std::vector<Expr> parts;
  for (const char& letter : pattern) {
    parts.push_back(letter == ' '   ? few_spaces(expressions)
                    : letter == '#' ? run_of(expressions, kIdLetters, kMostIdLetters)
                                    : expressions.bytes({&letter, 1}));
  }
  return expressions.sequence(parts);
}

}  // namespace

std::string as_control(std::string_view piece) {
  return kControlStart + std::string(piece) + kControlEnd;
}

Match match_literal(std::string_view text, std::string_view literal) {
  if (text.starts_with(literal)) return {Match::yes, literal.size()};
  return {literal.starts_with(text) ? Match::partial : Match::no};
}

void Delimiter::bind_controls(const Tokenizer& tokenizer) {
  size_t at = 0;
  for (const Token token : tokenizer.encode_chat({pattern_, {}})) {
    const std::string_view piece = tokenizer.piece(token);
    const size_t found = pattern_.find(piece, at);
    if (!tokenizer.is_control(token) || found == std::string::npos) continue;
    pattern_.replace(found, piece.size(), as_control(piece));
    controls_.push_back(token);
    at = found + as_control(piece).size();
  }
}

std::string Delimiter::plain() const {
  return with_controls(std::string_view(pattern_).substr(pattern_.starts_with(' ') ? 1 : 0), true);
}

Match Delimiter::match(std::string_view text) const {
  size_t at = 0;
  for (const char letter : pattern_) {
    if (letter == ' ' || letter == '#') {
      const std::string_view run = text.substr(at, letter == ' ' ? kMostSpaces : kMostIdLetters);
      at += std::min(run.size(), run.find_first_not_of(letter == ' ' ? kSpaces : kIdLetters));
    } else if (at == text.size()) {
      return {Match::partial};
    } else if (text[at++] != letter) {
      return {};
    }
  }
  return {Match::yes, at};
}

Symbol Delimiter::symbol(Grammar& grammar) const {
  std::vector<Symbol> parts;
  std::string_view rest = pattern_;
  const auto add_text = [&](std::string_view text) {
    if (!text.empty()) parts.push_back(grammar.text(plain_texts(grammar.expressions, text)));
  };
  for (const Token control : controls_) {
    add_text(rest.substr(0, rest.find(kControlStart)));
    parts.push_back(grammar.token(control));
    rest.remove_prefix(rest.find(kControlEnd) + 1);
  }
  add_text(rest);
  return grammar.sequence(std::move(parts));
}

Expr Delimiter::texts(Expressions& expressions) const {
  return controls_.empty() ? plain_texts(expressions, pattern_) : Expr::nothing;
}

Match match_any(const Delimiters& delimiters, std::string_view text) {
  Match best;
  for (const Delimiter& delimiter : delimiters) best = best | delimiter.match(text);
  return best;
}

Symbol symbol_of(const Delimiters& delimiters, Grammar& grammar) {
  std::vector<Symbol> options;
  for (const Delimiter& delimiter : delimiters) options.push_back(delimiter.symbol(grammar));
  return grammar.either(options);
}

Expr texts_of(const Delimiters& delimiters, Expressions& expressions) {
  std::vector<Expr> options;
  for (const Delimiter& delimiter : delimiters) options.push_back(delimiter.texts(expressions));
  return expressions.either(options);
}

Expr few_spaces(Expressions& expressions) { return run_of(expressions, kSpaces, kMostSpaces); }

std::string with_controls(std::string_view bytes, bool shown) {
  std::string text;
  bool is_inside = false;
  for (const char byte : bytes) {
    if (byte == kControlStart || byte == kControlEnd) {
      is_inside = byte == kControlStart;
    } else if (shown || !is_inside) {
      text += byte;
    }
  }
  return text;
}

}  // namespace puna
