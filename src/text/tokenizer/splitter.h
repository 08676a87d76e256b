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

// A list of words, none of them empty.
class Words {
 public:
  // `starts_text` says that `text` begins with the first character of the whole text.
  void split(std::span<const SplitterStep> steps, std::string_view text, bool starts_text);

  size_t size() const { return words_.size(); }
  std::string_view operator[](size_t i) const { return view(words_[i]); }

 private:
  std::string_view view(ByteRange word) const {
    return {bytes_.data() + word.begin, word.end - word.begin};
  }
  void apply(const SplitStep& step);
  void apply(const MarkSpacesStep& step);
  void apply(const ByteLevelStep& step);
  template <class Respell>
  void respell_each(Respell respell);

  std::string bytes_;
  std::vector<ByteRange> words_;  // ranges of `bytes_`
  bool starts_text_ = false;
  size_t max_bytes_ = 0;

  // Kept between steps and calls, for their memory.
  std::string next_bytes_;
  std::vector<ByteRange> next_words_;
  std::vector<ByteRange> matches_;
};

}  // namespace puna
