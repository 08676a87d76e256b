#include "base/json/strings.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "base/utf8.h"

namespace puna {
namespace {

// The first byte from `at` on that is not ASCII which stands for itself.
size_t skip_plain_ascii(std::string_view text, size_t at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (;; at += 8) {
    uint64_t bytes = 0;  // the zeros past the end stop the search
    if (at + 8 <= text.size()) {
      std::memcpy(&bytes, text.data() + at, 8);
    } else {
      std::memcpy(&bytes, text.data() + at, text.size() - at);
    }
    // A subtraction sets the top bit of the first byte that is below what it subtracts.
    const uint64_t stops = (bytes | (bytes - kOnes * ' ') | ((bytes ^ kOnes * '"') - kOnes) |
                            ((bytes ^ kOnes * '\\') - kOnes)) &
                           kOnes * 0x80;
    if (stops != 0) return at + std::countr_zero(stops) / 8;
  }
}

// Takes a \uXXXX escape off the start of `text`, and returns its number, or -1 if there is none.
int32_t take_code_unit(std::string_view& text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return -1;
  uint16_t unit = 0;
  if (std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr != text.data() + 6) return -1;
  text.remove_prefix(6);
  return unit;
}

// Moves the escape that starts `text` to `value`. Returns false if there is no valid one.
bool take_escape(std::string_view& text, std::string& value) {
  if (text.size() < 2 || text[0] != '\\') return false;
  if (text[1] != 'u') {
    const size_t kind = std::string_view("n\"\\trbf/").find(text[1]);
    if (kind == std::string_view::npos) return false;
    value += "\n\"\\\t\r\b\f/"[kind];
    text.remove_prefix(2);
    return true;
  }
  int32_t code = take_code_unit(text);
  if (code >= 0xD800 && code < 0xE000) {
    const int32_t low = take_code_unit(text);
    if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) return false;
    code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }
  if (code >= 0) append_character(value, code);
  return code >= 0;
}

}  // namespace

size_t json_string_end(std::string_view text, size_t quote) {
  while ((quote = text.find('"', quote + 1)) != std::string_view::npos) {
    const size_t backslashes = quote - 1 - text.find_last_not_of('\\', quote - 1);
    if (backslashes % 2 == 0) return quote + 1;
  }
  return text.size();
}

std::optional<std::string> json_string_value(std::string_view literal) {
  if (literal.size() < 2 || literal.front() != '"' || literal.back() != '"') return std::nullopt;
  std::string_view rest = literal.substr(1, literal.size() - 2);
  std::string value;
  value.reserve(rest.size());
  while (!rest.empty()) {
    size_t at = skip_plain_ascii(rest, 0);
    while (at < rest.size() && uint8_t(rest[at]) >= 0x80) {
      const Character character = character_at(rest, at);
      if (character.code < 0) return std::nullopt;
      at += character.size;
      if (at < rest.size() && uint8_t(rest[at]) < 0x80) at = skip_plain_ascii(rest, at);
    }
    value += rest.substr(0, at);
    rest.remove_prefix(at);
    if (rest.empty()) break;
    do {
      if (!take_escape(rest, value)) return std::nullopt;
    } while (rest.starts_with('\\'));
  }
  return value;
}

}  // namespace puna
