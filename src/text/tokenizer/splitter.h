#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.h"

// The pre-tokenizer: it cuts text into words, which no token crosses.

namespace puna {

struct SplitStep {
  // What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  Pattern pattern;
  Behavior behavior = Behavior::isolated;
  bool invert = false;  // the text between matches counts as the matches
};

// Writes `mark` for each space, and before the chosen words unless they begin with it.
struct MarkSpacesStep {
  enum class Prefix { no_word, first_word, every_word };

  std::string mark;
  Prefix prefix = Prefix::no_word;
};

// From the names that tokenizer.json and GGUF use: never, first and always.
MarkSpacesStep::Prefix prefix_of_scheme(std::string_view scheme);

// Respells each word in GPT-2's alphabet.
struct ByteLevelStep {};

using SplitterStep = std::variant<SplitStep, MarkSpacesStep, ByteLevelStep>;

// The patterns that the `tokenizers` library builds in.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kWordsAndSymbols = R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)";
// It takes its digits from Unicode 17.
inline constexpr std::string_view kDigit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

// Visits the words of `text`, none of them empty. `starts_text` says that `text` begins with the
// first character of the whole text.
void split_words(std::span<const SplitterStep> steps, std::string_view text, bool starts_text,
                 const std::function<void(std::string_view word)>& visit);

}  // namespace puna
