#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace puna {

// A GGUF file keeps a byte-level vocabulary, but of the other stages only a name.
struct BpeFamily {
  std::string_view names;  // values of tokenizer.ggml.pre, with spaces between them
  // Each isolates its matches, within the words of the one before.
  std::array<std::string_view, 6> patterns;
  // The same, once the words are spelled in GPT-2's alphabet.
  std::array<std::string_view, 2> late_patterns;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says otherwise
};

// Both give null if there is none.
const BpeFamily* family_named(std::string_view name);
const BpeFamily* family_of_vocabulary(std::span<const std::string> tokens);

}  // namespace puna
