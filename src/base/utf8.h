#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace puna {

struct Character {
  int32_t code;  // -1 for a byte that starts no valid character
  size_t size;   // in bytes, at least 1
};

// `text` must not be empty.
Character first_character(std::string_view text);

// first_character of the text from `at` on, with the usual cases inline for the loops over a text.
[[gnu::always_inline]] inline Character character_at(std::string_view text, size_t at) {
  const int32_t lead = uint8_t(text[at]);
  if (lead < 0x80) [[likely]]
    return {lead, 1};
  if (at + 1 < text.size()) {
    // A continuation byte gives its six bits here, and any other byte gives more.
    const int32_t second = uint8_t(text[at + 1]) ^ 0x80;
    if (lead >= 0xC2 && lead < 0xE0 && second < 0x40) return {(lead & 0x1F) << 6 | second, 2};
    if (lead >> 4 == 0xE && at + 2 < text.size()) {
      const int32_t third = uint8_t(text[at + 2]) ^ 0x80;
      const int32_t code = (lead & 0xF) << 12 | second << 6 | third;
      if ((second | third) < 0x40 && code >= 0x800 && code >> 11 != 0xD800 >> 11) return {code, 3};
    }
  }
  return first_character(text.substr(at));
}

void append_character(std::string& text, int32_t code);

}  // namespace puna
