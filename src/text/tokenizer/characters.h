#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/utf8.h"

namespace puna {

// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

// `text` must not be empty.
Character last_character(std::string_view text);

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
