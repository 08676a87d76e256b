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

void append_character(std::string& text, int32_t code);

}  // namespace puna
