#include "text/tokenizer/characters.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace puna {
namespace {

struct ByteAlphabet {
  std::array<int16_t, 256> code_of_byte{};
  std::array<int16_t, 0x144> byte_of_code{};

  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    int16_t next_spare = 0x100;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = printable ? byte : next_spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet kAlphabet;

}  // namespace

void ByteFinder::add(uint8_t byte) {
  size_ += std::exchange(has_[byte], 1) == 0;
  last_ = byte;
}

size_t ByteFinder::find(std::string_view text, size_t at) const {
  if (size_ == 0) return text.size();
  if (size_ == 1) return std::min(text.find(char(last_), at), text.size());
  return find_byte(text, at, has_, 1);
}

Character last_character(std::string_view text) {
  for (size_t size = 1; size <= 4 && size <= text.size(); ++size) {
    const Character last = character_at(text, text.size() - size);
    if (last.code >= 0 && last.size == size) return last;
  }
  return {-1, 1};
}

int normal_form_options(bool compatible, bool composed) {
  return UTF8PROC_STABLE | (compatible ? UTF8PROC_COMPAT : 0) |
         (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
}

bool is_space(int32_t code) {
  return (code >= '\t' && code <= '\r') || code == ' ' || code == 0x85 || code == 0xA0 ||
         code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 ||
         code == 0x202F || code == 0x205F || code == 0x3000;
}

bool is_word_character(int32_t code) {
  if (code < 0) return false;
  const std::string_view category = utf8proc_category_string(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  const bool is_enclosed_letter =
      (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
      (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || is_joiner || is_enclosed_letter;
}

size_t leading_space(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (!is_space(next.code)) break;
    size += next.size;
  }
  return size;
}

size_t trailing_space(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character last = last_character(text.substr(0, text.size() - size));
    if (!is_space(last.code)) break;
    size += last.size;
  }
  return size;
}

void append_byte_level(std::string& out, std::string_view bytes) {
  size_t size = out.size();
  out.resize(size + 2 * bytes.size());
  char* written = out.data();
  for (const char byte : bytes) {
    const int code = kAlphabet.code_of_byte[uint8_t(byte)];
    written[size] = char(code < 0x80 ? code : 0xC0 | code >> 6);
    written[size + 1] = char(0x80 | (code & 0x3F));
    size += code < 0x80 ? 1 : 2;
  }
  out.resize(size);
}

void append_from_byte_level(std::string& out, std::string_view spelling) {
  const size_t start = out.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto [code, size] = character_at(rest, 0);
    if (size_t(code) >= kAlphabet.byte_of_code.size() || kAlphabet.byte_of_code[code] < 0) {
      out.resize(start);
      out += spelling;
      return;
    }
    out += char(kAlphabet.byte_of_code[code]);
    rest.remove_prefix(size);
  }
}

std::string byte_token(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> byte_of_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>') return {};
  uint8_t byte = 0;
  const char* end = std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr;
  return end == &spelling[5] ? std::optional(char(byte)) : std::nullopt;
}

}  // namespace puna
