#pragma once

// Python's string operations, on UTF-8. Offsets are in bytes, and origins are kept.

#include "base/utf8.h"
#include "text/jinja/value.h"

namespace puna::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

// The character that starts at, or ends at, `offset`. An invalid byte is a character of its own.
Character character_at(std::string_view text, size_t offset);
Character character_before(std::string_view text, size_t offset);

bool is_space(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_upper(int32_t code);
bool is_lower(int32_t code);
bool is_printable(int32_t code);

size_t count_characters(const Text& text);
// The offset of a character, counted from the end if negative; kNotFound if past either end.
size_t offset_of(const Text& text, int64_t index);
Vector<Value> characters(const Text& text);

size_t find(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

enum class Side { left, right, both };
// `set` is a string, or none for white space.
Text strip(const Text& text, const Value& set, Side side);
// Makes at most `most` cuts, if that is not negative, starting from `side`.
Vector<Value> split(const Text& text, const Value& separator, int64_t most, Side side);
Vector<Value> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t most);
Text repeat(const Text& text, int64_t times);
Text pad(const Text& text, int64_t width, const Text& fill, Side side);
Text escape_html(const Text& text);

enum class Case { lower, upper, capitalized, python_title, jinja_title };
Text change_case(const Text& text, Case wanted);

// `text` with each character for which `spell(code)` is not empty replaced by that spelling.
template <class Spell>
Text respell(const Text& text, Spell spell) {
  const std::string_view bytes = text.view();
  Text result;
  size_t kept = 0;
  for (size_t offset = 0; offset < bytes.size();) {
    const auto [code, size] = character_at(bytes, offset);
    const std::string spelling = code < 0 ? std::string() : spell(code);
    if (!spelling.empty()) {
      result.append(text.slice(kept, offset)).append(spelling, text.origin_at(offset));
      kept = offset + size;
    }
    offset += size;
  }
  return kept == 0 ? text : result.append(text.from(kept));
}

}  // namespace puna::jinja
