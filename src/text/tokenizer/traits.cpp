#include "text/tokenizer/traits.h"

#include <utf8proc.h>

#include <cctype>

#include "text/tokenizer/characters.h"
#include "text/tokenizer/unicode_versions.h"

namespace puna {
namespace {

constexpr uint16_t kUnstableInAny =
    kUnstableInNfc | kUnstableInNfd | kUnstableInNfkc | kUnstableInNfkd;

bool is_chinese(int32_t code) {
  const auto in = [&](int32_t first, int32_t last) { return code >= first && code <= last; };
  return in(0x3400, 0x4DBF) || in(0x4E00, 0x9FFF) || in(0xF900, 0xFAFF) || in(0x20000, 0x2A6DF) ||
         in(0x2A700, 0x2B81F) || in(0x2B920, 0x2CEAF) || in(0x2F800, 0x2FA1F);
}

uint16_t normal_form_traits(int32_t code) {
  if (is_inert_in_normalization(code)) return 0;
  // Only marks and Hangul's jamo are reordered, or compose with the character before them.
  const bool is_jamo = code >= 0x1100 && code <= 0x11FF;
  if (is_jamo || utf8proc_category_string(code)[0] == 'M') return kUnstableInAny;
  const auto changes = [&](bool compatible, bool composed) {
    std::array<int32_t, kMaxDecomposition> parts;
    const auto options = utf8proc_option_t(normal_form_options(compatible, composed));
    auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    if (count > 1) count = utf8proc_normalize_utf32(parts.data(), count, options);
    return count != 1 || parts[0] != code;
  };
  if (!changes(true, false)) return 0;
  return kUnstableInNfkd | (changes(true, true) ? kUnstableInNfkc : 0) |
         (changes(false, false) ? kUnstableInNfd : 0) | (changes(false, true) ? kUnstableInNfc : 0);
}

bool joins_graphemes(int32_t code) {
  return code == '\r' || !utf8proc_grapheme_break(code, code) ||
         !utf8proc_grapheme_break('a', code) || !utf8proc_grapheme_break(code, 'a');
}

}  // namespace

std::array<std::atomic<uint16_t>, 0x110000> known_traits;

uint16_t learn_traits(int32_t code) {
  const std::string_view category = early_category(code);
  uint16_t traits = kTraitsAreKnown | normal_form_traits(code);
  if (is_space(code)) traits |= code == ' ' ? kIsSpace : kIsSpace | kIsOddSpace;
  if (code < 0x80 ? std::ispunct(code) != 0 : category[0] == 'P') traits |= kIsPunctuation;
  if (code == 0xFFFD || category == "Cc" || category == "Cf" || category == "Co") {
    if (code != '\t' && code != '\n' && code != '\r') traits |= kIsNoise;
  }
  if (category == "Mn") traits |= kIsAccent;
  if (is_chinese(code)) traits |= kIsChinese;
  if (lowercase_of(code) != code) traits |= kHasLowercase;
  if (joins_graphemes(code)) traits |= kJoinsGraphemes;
  known_traits[size_t(code)].store(traits, std::memory_order_relaxed);
  return traits;
}

size_t find_trait(std::string_view text, size_t at, Trait trait) {
  // A byte that is not ASCII has every trait here, so that it stops the skipping.
  static const std::array<uint16_t, 256> byte_traits = [] {
    std::array<uint16_t, 256> all;
    for (int byte = 0; byte < 256; ++byte) all[byte] = byte < 0x80 ? traits_of(byte) : 0xFFFF;
    return all;
  }();
  const bool is_never_ascii = (trait & (kUnstableInAny | kIsAccent | kIsChinese)) != 0;
  while (at < text.size()) {
    if (uint8_t(text[at]) < 0x80) {
      at = is_never_ascii ? skip_ascii(text, at) : find_byte(text, at, byte_traits, trait);
      if (at == text.size() || uint8_t(text[at]) < 0x80) break;
    }
    const auto [code, size] = character_at(text, at);
    if (has_trait(code, trait)) break;
    at += size;
  }
  return at;
}

}  // namespace puna
