#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/utf8.h"

// The properties of a character that the stages ask for. Each takes several searches of Unicode's
// tables, so the answers are kept.

namespace puna {

enum Trait : uint16_t {
  kIsSpace = 1 << 0,
  kIsPunctuation = 1 << 1,  // as BERT defines it, which includes ASCII symbols
  kIsNoise = 1 << 2,        // BERT removes it: a control, format or private character
  kIsAccent = 1 << 3,       // a nonspacing mark
  kIsChinese = 1 << 4,
  kHasLowercase = 1 << 5,
  // The normal form may change the character, or join it to the one before.
  kUnstableInNfc = 1 << 6,
  kUnstableInNfd = 1 << 7,
  kUnstableInNfkc = 1 << 8,
  kUnstableInNfkd = 1 << 9,
  kJoinsGraphemes = 1 << 10,  // two neighbours without this trait are never one grapheme
  kIsOddSpace = 1 << 11,      // white space other than U+0020
  kTraitsAreKnown = 1 << 15,
};

// For each code point, its traits, or 0 until they are first needed.
extern std::array<std::atomic<uint16_t>, 0x110000> known_traits;
uint16_t learn_traits(int32_t code);

// An invalid byte, whose code is negative, has no traits.
inline uint16_t traits_of(int32_t code) {
  if (code < 0) return 0;
  const uint16_t traits = known_traits[size_t(code)].load(std::memory_order_relaxed);
  return traits != 0 ? traits : learn_traits(code);
}
inline bool has_trait(int32_t code, Trait trait) { return (traits_of(code) & trait) != 0; }

// Where the first character with `trait` from `at` on begins, or the size of `text`.
size_t find_trait(std::string_view text, size_t at, Trait trait);

}  // namespace puna
