#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/patterns/pattern.h"
#include "text/tokenizer/patterns/split_dfa.h"
#include "text/tokenizer/words.h"

// The pre-tokenizer: it cuts text into words, which no token crosses.

namespace puna {

struct SplitStep {
  // What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  Pattern pattern;
  Behavior behavior = Behavior::isolated;
  bool invert = false;  // the text between matches counts as the matches
};

// Cuts at white space, and drops it.
struct SpaceSplitStep {
  bool isolates_punctuation = false;  // as BERT does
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

using SplitterStep = std::variant<SplitStep, SpaceSplitStep, MarkSpacesStep, ByteLevelStep>;

// The patterns that the `tokenizers` library builds in.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kWordsAndSymbols = R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)";
// It takes its digits from Unicode 17.
inline constexpr std::string_view kDigit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

// Takes a batch of words through all the steps before it cuts the next, since a list of a text's
// words would take many times the memory of the text. It serves one thread at a time.
class WordSplitter {
 public:
  using Visit = std::function<void(const Words& words)>;

  // `steps` must outlive this.
  explicit WordSplitter(std::span<const SplitterStep> steps);

  // Visits the words of `text` in order. `starts_text` says that `text` begins with the first
  // character of the whole text.
  void split(std::string_view text, bool starts_text, const Visit& visit);

 private:
  // What a step keeps between words.
  struct Scratch {
    std::optional<SplitDfa> dfa;
    std::string spelled;
    size_t spelled_bytes = 0;  // over the whole text
  };

  void pass(size_t index, std::string_view word, bool is_first);
  void pass(size_t index, const Words& words, bool is_first);
  void cut_at_spaces(size_t index, std::string_view word, bool is_first);
  void respell(size_t index, std::string_view word, bool is_first);
  size_t cut_by_dfa(size_t index, std::string_view word, bool is_first);
  void cut(size_t index, std::string_view word, bool is_first);

  std::span<const SplitterStep> steps_;
  std::vector<Scratch> scratch_;  // for each step
  size_t max_bytes_ = 0;
  const Visit* visit_ = nullptr;
};

}  // namespace puna
