#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

using Kind = Lexeme::Kind;

bool is_one_of(char c, std::string_view set) { return set.find(c) != kNotFound; }
bool is_decimal(char c) { return c >= '0' && c <= '9'; }

class Lexer {
 public:
  Lexer(std::string_view source, size_t& offset) : source_(source), at_(offset) {}

  Vector<Lexeme> run() {
    while (at_ < source_.size()) {
      size_t tag = source_.find('{', at_);
      while (tag != kNotFound && !is_one_of(peek(tag + 1), "{%#")) tag = source_.find('{', tag + 1);
      text_until(std::min(tag, source_.size()));
      if (tag == kNotFound) break;
      if (peek(tag + 1) == '#') {
        comment();
      } else if (const size_t end = end_of_word_tag(tag, "raw"); end != kNotFound) {
        raw(end);
      } else {
        code();
      }
    }
    add(Kind::end, at_);
    return std::move(lexemes_);
  }

 private:
  char peek(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool has(size_t offset, std::string_view text) const {
    return source_.substr(offset).starts_with(text);
  }
  size_t past_sign(size_t offset) const { return offset + is_one_of(peek(offset), "-+"); }

  size_t past_space(size_t offset) const {
    while (offset < source_.size()) {
      const auto [code, size] = character_at(source_, offset);
      if (!is_space(code)) break;
      offset += size;
    }
    return offset;
  }

  void add(Kind kind, size_t end, Value value = {}) {
    lexemes_.push_back({kind, at_, source_.substr(at_, end - at_), std::move(value)});
    at_ = end;
  }

  // Takes the text before the tag at `tag`, less the white space that the tag removes.
  void text_until(size_t tag) {
    Text text(source_.substr(at_, tag - at_));
    if (peek(tag + 2) == '-') {
      text = strip(text, Value::none(), Side::right);
    } else if (is_one_of(peek(tag + 1), "%#") && peek(tag + 2) != '+') {
      const size_t line = text.view().rfind('\n') + 1;
      const bool starts_line = line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && past_space(at_ + line) == tag) text = text.slice(0, line);
    }
    if (!text.empty()) add(Kind::text, tag, text);
    at_ = tag;
  }

  // Moves past a two-byte closing mark at `mark`, and the white space that it removes.
  void close(size_t mark, char sign) {
    at_ = mark + 2;
    if (sign == '-') {
      at_ = past_space(at_);
    } else if (sign != '+' && source_[mark] != '}' && peek(at_) == '\n') {
      ++at_;
    }
  }

  void comment() {
    const size_t start = past_sign(at_ + 2);
    const size_t end = source_.find("#}", start);
    if (end == kNotFound) fail("this comment is not closed");
    close(end, end > start ? source_[end - 1] : ' ');
  }

  // Where the "%}" is, if the tag at `tag` holds `word` alone.
  size_t end_of_word_tag(size_t tag, std::string_view word) const {
    if (!has(tag, "{%")) return kNotFound;
    const size_t start = past_space(past_sign(tag + 2));
    if (!has(start, word)) return kNotFound;
    const size_t end = past_sign(past_space(start + word.size()));
    return has(end, "%}") ? end : kNotFound;
  }

  void raw(size_t opening_end) {
    size_t tag = opening_end;
    size_t end = kNotFound;
    while (end == kNotFound) {
      tag = source_.find("{%", tag + 2);
      if (tag == kNotFound) fail("this raw block is not closed");
      end = end_of_word_tag(tag, "endraw");
    }
    close(opening_end, source_[opening_end - 1] == '-' ? '-' : '+');
    text_until(tag);
    close(end, source_[end - 1]);
  }

  void code() {
    const size_t tag = at_;
    const bool is_output = peek(tag + 1) == '{';
    add(is_output ? Kind::output_open : Kind::block_open, past_sign(tag + 2));
    open_braces_ = 0;
    while ((at_ = past_space(at_)) < source_.size()) {
      const char c = source_[at_];
      const size_t mark = at_ + (c == '-' || (c == '+' && !is_output));
      if (open_braces_ <= 0 && has(mark, is_output ? "}}" : "%}")) {
        add(Kind::close, mark + 2);
        return close(mark, c);
      }
      if (c == '"' || c == '\'') {
        string();
      } else if (is_decimal(c)) {
        number();
      } else if (const size_t end = past_name(); end > at_) {
        add(Kind::name, end);
      } else {
        symbol();
      }
    }
    at_ = tag;
    fail("this tag is not closed");
  }

  size_t past_name() const {
    size_t end = at_;
    while (end < source_.size()) {
      const auto [code, size] = character_at(source_, end);
      if (code != '_' && !is_letter(code) && !is_digit(code)) break;
      end += size;
    }
    return end;
  }

  void symbol() {
    for (const char* pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, pair)) return add(Kind::symbol, at_ + 2);
    }
    const char c = source_[at_];
    if (!is_one_of(c, "+-*/%~()[]{}<>=.,:|")) {
      fail("unexpected character {}", quote(source_.substr(at_, character_at(source_, at_).size)));
    }
    open_braces_ += (c == '{') - (c == '}');
    add(Kind::symbol, at_ + 1);
  }

  size_t past_digits(size_t end) const {
    while (is_decimal(peek(end)) || (peek(end) == '_' && is_decimal(peek(end + 1)))) ++end;
    return end;
  }

  void number() {
    const char letter = peek(at_) == '0' ? char(peek(at_ + 1) | 0x20) : '\0';
    const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    const size_t whole_end = base == 10 ? past_digits(at_) : past_name();
    size_t end = whole_end;
    if (base == 10 && source_[at_ - 1] != '.') {  // `a.0.1` is two subscripts
      if (peek(end) == '.' && is_decimal(peek(end + 1))) end = past_digits(end + 1);
      if (is_one_of(peek(end), "eE") && is_decimal(peek(past_sign(end + 1)))) {
        end = past_digits(past_sign(end + 1));
      }
    }
    std::string digits(source_.substr(at_, end - at_));
    std::erase(digits, '_');
    const char* first = digits.data() + (base == 10 ? 0 : std::min<size_t>(2, digits.size()));
    const char* last = digits.data() + digits.size();
    int64_t integer = 0;
    double real = 0;
    const auto [stop, error] = end == whole_end ? std::from_chars(first, last, integer, base)
                                                : std::from_chars(first, last, real);
    if (error != std::errc() || stop != last) fail("the number {} is not supported", quote(digits));
    add(Kind::literal, end, end == whole_end ? Value::integer(integer) : Value::real(real));
  }

  void string() {
    std::string text;
    size_t end = at_ + 1;
    while (peek(end) != source_[at_]) {
      if (end >= source_.size()) fail("this string is not closed");
      if (source_[end] == '\\' && end + 1 < source_.size()) {
        end = unescape(end + 1, text);
      } else {
        text += source_[end++];
      }
    }
    add(Kind::literal, end + 1, Text(text));
  }

  // Reads the escape whose backslash is just before `start`, and returns its end.
  size_t unescape(size_t start, std::string& text) const {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    const char c = source_[start];
    const size_t hex_digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (hex_digits > 0 || (c >= '0' && c <= '7')) {
      const std::string_view digits =
          hex_digits ? source_.substr(start + 1, hex_digits) : source_.substr(start, 3);
      uint32_t code = 0;
      const char* stop =
          std::from_chars(digits.data(), digits.data() + digits.size(), code, hex_digits ? 16 : 8)
              .ptr;
      if (size_t(stop - digits.data()) < hex_digits || code > 0x10FFFF || code >> 11 == 0x1B) {
        fail("the escape {} is not a character", quote(source_.substr(start - 1, hex_digits + 2)));
      }
      append_character(text, int32_t(code));
      return size_t(stop - source_.data());
    }
    if (c == 'N') fail("the escape \\N is not supported");
    if (is_one_of(c, kLetters)) {
      text += kMeanings[kLetters.find(c)];
    } else if (c != '\n') {
      text += {'\\', c};
    }
    return start + 1;
  }

  std::string_view source_;
  size_t& at_;
  int open_braces_ = 0;
  Vector<Lexeme> lexemes_;
};

}  // namespace

std::string normalize_lines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

Vector<Lexeme> lex(std::string_view source, size_t& offset) { return Lexer(source, offset).run(); }

}  // namespace puna::jinja
