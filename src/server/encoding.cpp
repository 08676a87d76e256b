#include "server/encoding.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <charconv>
#include <random>

#include "base/utf8.h"

namespace puna::server {

std::string sha256(std::string_view text) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                  reinterpret_cast<const uint8_t*>(bytes.data()), int(bytes.size()));
  return text;
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string rfc3339(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

std::string percent_decoded(std::string_view text) {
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

}  // namespace puna::server
