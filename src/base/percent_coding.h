#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace puna {

// Decodes the %XX escapes of a URL. A % that begins no escape stays.
inline std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? char(byte) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

}  // namespace puna
