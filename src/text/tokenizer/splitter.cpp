#include "text/tokenizer/splitter.h"

#include <optional>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

// Real pipelines stay under 4. Steps that each double the text would exhaust memory.
constexpr size_t kMaxSplitGrowth = 16;

using Behavior = SplitStep::Behavior;

// Whether a part of a word joins the part before it, given which of the two are matches.
bool joins(Behavior behavior, bool previous, bool current) {
  switch (behavior) {
    case Behavior::merged_with_previous: return current && !previous;
    case Behavior::merged_with_next: return previous && !current;
    case Behavior::contiguous: return previous == current;
    default: return false;
  }
}

void append_marked(std::string& out, const MarkSpacesStep& step, std::string_view word,
                   bool is_first) {
  using Prefix = MarkSpacesStep::Prefix;
  const bool wants_prefix =
      step.prefix == Prefix::every_word || (step.prefix == Prefix::first_word && is_first);
  if (wants_prefix && word[0] != ' ' && !word.starts_with(step.mark)) out += step.mark;
  for (const char byte : word) {
    if (byte == ' ') {
      out += step.mark;
    } else {
      out += byte;
    }
  }
}

// Takes each word through all the steps before it cuts the next. A list of a text's words would
// take many times the memory of the text.
class WordSplitter {
 public:
  WordSplitter(std::span<const SplitterStep> steps, size_t max_bytes,
               const std::function<void(std::string_view)>& visit)
      : steps_(steps), max_bytes_(max_bytes), visit_(visit), spellings_(steps.size()) {}

  // Takes `word` through the steps from `index` on. `is_first` says that it begins the whole text.
  void pass(size_t index, std::string_view word, bool is_first) {
    if (word.empty()) return;
    if (index == steps_.size()) return visit_(word);
    if (const auto* step = std::get_if<SplitStep>(&steps_[index])) {
      return cut(*step, index + 1, word, is_first);
    }
    auto& [spelled, total_bytes] = spellings_[index];
    spelled.clear();
    if (const auto* step = std::get_if<MarkSpacesStep>(&steps_[index])) {
      append_marked(spelled, *step, word, is_first);
    } else {
      append_byte_level(spelled, word);
    }
    total_bytes += spelled.size();
    if (total_bytes > max_bytes_) {
      fail("the pre-tokenizer grows the text over {}-fold", kMaxSplitGrowth);
    }
    pass(index + 1, spelled, is_first);
  }

 private:
  // What a step that respells words has written.
  struct Spelling {
    std::string word;
    size_t total_bytes = 0;
  };

  void cut(const SplitStep& step, size_t next, std::string_view word, bool is_first) {
    size_t begin = 0;  // of the word that is growing, which ends at `at`
    size_t at = 0;
    std::optional<bool> previous;
    const auto end_word = [&] {
      pass(next, word.substr(begin, at - begin), is_first && begin == 0);
      begin = at;
    };
    const auto add_part = [&](size_t end, bool is_match) {
      if (previous && !joins(step.behavior, *previous, is_match)) end_word();
      previous = is_match;
      at = end;
      if (is_match && step.behavior == Behavior::removed) begin = end;
    };
    const auto add_match = [&](ByteRange match) {
      if (at < match.begin) add_part(match.begin, step.invert);
      add_part(match.end, !step.invert);
    };
    step.pattern.for_each_match(word, std::cref(add_match));
    if (at < word.size()) add_part(word.size(), step.invert);
    end_word();
  }

  std::span<const SplitterStep> steps_;
  size_t max_bytes_;
  const std::function<void(std::string_view)>& visit_;
  std::vector<Spelling> spellings_;  // for each step
};

}  // namespace

MarkSpacesStep::Prefix prefix_of_scheme(std::string_view scheme) {
  if (scheme == "never") return MarkSpacesStep::Prefix::no_word;
  if (scheme == "first") return MarkSpacesStep::Prefix::first_word;
  if (scheme == "always") return MarkSpacesStep::Prefix::every_word;
  fail("prepend_scheme {} is not supported", quote(scheme));
}

void split_words(std::span<const SplitterStep> steps, std::string_view text, bool starts_text,
                 const std::function<void(std::string_view word)>& visit) {
  WordSplitter(steps, kMaxSplitGrowth * text.size(), visit).pass(0, text, starts_text);
}

}  // namespace puna
