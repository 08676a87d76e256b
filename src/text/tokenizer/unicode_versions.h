#pragma once

#include <cstdint>
#include <string_view>

// The `tokenizers` library matches patterns by Unicode 16, normalises by 9 and lowercases by 17,
// whatever the system has. These tables give the same results with the system's PCRE2 and utf8proc.

namespace puna {

// What a pattern should see in place of `code`: for a character that PCRE2 may class differently,
// an older one of the same general category and UTF-8 length; otherwise `code`.
int32_t pattern_stand_in(int32_t code);

// The general category by version 8, which BERT's stages and Punctuation use. It is exact only for
// punctuation, nonspacing marks, and control, format and private characters.
std::string_view early_category(int32_t code);

int32_t lowercase_of(int32_t code);

// Whether normalisation must leave `code` alone, and move or compose nothing across it.
bool is_inert_in_normalization(int32_t code);

}  // namespace puna
