#include "serving/apis/encoding.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <random>

#include "base/utf8.h"

namespace puna::serving {

// By RFC 4648. The core library links no package that has it.
std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= uint32_t(uint8_t(bytes[at + i])) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string rfc3339(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

std::string lower_case(std::string text) {
  for (char& letter : text) letter = char(std::tolower(uint8_t(letter)));
  return text;
}

bool is_utf8(std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(first_character(bytes).size)) {
    if (first_character(bytes).code < 0) return false;
  }
  return true;
}

}  // namespace puna::serving
