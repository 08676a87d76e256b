#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace puna {

// The normalizer and pre-tokenizer that a value of tokenizer.ggml.pre stands for. A GGUF keeps a
// BPE vocabulary and its merges, but of these stages only the name.
struct BpeFamily {
  enum class Alphabet { bytes, marked_spaces, characters };

  std::string_view names;  // values of tokenizer.ggml.pre, with spaces between them
  // Each isolates its matches, within the words of the one before.
  std::array<std::string_view, 6> patterns;
  // The same, once the words are spelled in the alphabet.
  std::array<std::string_view, 2> late_patterns;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says otherwise
  Alphabet alphabet = Alphabet::bytes;
  std::string_view scheme = "never";  // where `marked_spaces` adds a space, unless the file says
  bool lowercase = false;
  std::array<std::string_view, 2> replace;  // a pattern, and what the normalizer writes for it
  bool drops_spaces = false;
  bool separates_pair = false;  // with the separator token, unless the file says otherwise
  bool mask_takes_space = false;
};

std::span<const BpeFamily> all_families();

// Look-up by name, or by a fingerprint of the vocabulary. Both return null if there is no match.
const BpeFamily* family_named(std::string_view name);
const BpeFamily* family_of_vocabulary(std::span<const std::string> tokens);

}  // namespace puna
