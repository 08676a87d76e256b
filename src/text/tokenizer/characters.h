#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/utf8.h"

namespace puna {

// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

template <class T>
T load_bytes(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// From one to eight bytes as a little-endian number.
[[gnu::always_inline]] inline uint64_t load_up_to_8(std::string_view bytes) {
  const size_t size = bytes.size();
  if (size >= 4) {
    return load_bytes<uint32_t>(bytes.data()) | uint64_t(load_bytes<uint32_t>(&bytes[size - 4]))
                                                    << (size - 4) * 8;
  }
  const auto byte = [&](size_t i) { return uint64_t(uint8_t(bytes[i])) << i * 8; };
  return byte(0) | byte(size / 2) | byte(size - 1);
}

// Where the first byte that is not ASCII lies from `at` on, or the size of `text`.
inline size_t skip_ascii(std::string_view text, size_t at) {
  while (at + 8 <= text.size() && (load_bytes<uint64_t>(&text[at]) & 0x8080808080808080) == 0) {
    at += 8;
  }
  while (at < text.size() && uint8_t(text[at]) < 0x80) ++at;
  return at;
}

// Where the first byte with a bit of `mask` in its `flags` lies from `at` on, or the size of
// `text`.
template <class Flags>
size_t find_byte(std::string_view text, size_t at, const std::array<Flags, 256>& flags,
                 unsigned mask) {
  for (; at + 8 <= text.size(); at += 8) {
    unsigned any = 0;
    for (size_t i = 0; i < 8; ++i) any |= flags[uint8_t(text[at + i])];
    if ((any & mask) != 0) break;
  }
  while (at < text.size() && (flags[uint8_t(text[at])] & mask) == 0) ++at;
  return at;
}

// A set of bytes to search a text for.
class ByteFinder {
 public:
  void add(uint8_t byte);
  // Where the first byte of the set lies from `at` on, or the size of `text`.
  size_t find(std::string_view text, size_t at) const;

 private:
  std::array<uint8_t, 256> has_{};
  size_t size_ = 0;
  uint8_t last_ = 0;
};

// An empty text gives the code of an invalid byte.
Character last_character(std::string_view text);

// utf8proc's options for one of Unicode's four normal forms.
int normal_form_options(bool compatible, bool composed);
inline constexpr size_t kMaxDecomposition = 18;  // in characters, for U+FDFA

bool is_space(int32_t code);
bool is_word_character(int32_t code);
// The number of bytes of Unicode white space at either end.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

// GPT-2's alphabet, which gives each byte a printable character.
void append_byte_level(std::string& out, std::string_view bytes);
// Appends the bytes that `spelling` stands for, or `spelling` itself if it is not of that alphabet.
void append_from_byte_level(std::string& out, std::string_view spelling);

// SentencePiece's tokens for single bytes, such as <0x0A>.
std::string byte_token(uint8_t byte);
std::optional<char> byte_of_token(std::string_view spelling);

}  // namespace puna
