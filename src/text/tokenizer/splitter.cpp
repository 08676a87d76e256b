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

}  // namespace

MarkSpacesStep::Prefix prefix_of_scheme(std::string_view scheme) {
  if (scheme == "never") return MarkSpacesStep::Prefix::no_word;
  if (scheme == "first") return MarkSpacesStep::Prefix::first_word;
  if (scheme == "always") return MarkSpacesStep::Prefix::every_word;
  fail("prepend_scheme {} is not supported", quote(scheme));
}

void Words::split(std::span<const SplitterStep> steps, std::string_view text, bool starts_text) {
  bytes_ = text;
  words_.assign(text.empty() ? 0 : 1, {0, text.size()});
  starts_text_ = starts_text;
  max_bytes_ = kMaxSplitGrowth * text.size();
  for (const SplitterStep& step : steps) std::visit([&](const auto& held) { apply(held); }, step);
}

void Words::apply(const SplitStep& step) {
  next_words_.clear();
  for (const ByteRange word : words_) {
    size_t at = word.begin;
    std::optional<bool> previous;
    const auto add_part = [&](size_t end, bool is_match) {
      if (previous && joins(step.behavior, *previous, is_match)) {
        next_words_.back().end = end;
      } else if (!is_match || step.behavior != Behavior::removed) {
        next_words_.push_back({at, end});
      }
      previous = is_match;
      at = end;
    };
    step.pattern.find_all(view(word), matches_);
    for (const auto [begin, end] : matches_) {
      if (at < word.begin + begin) add_part(word.begin + begin, step.invert);
      add_part(word.begin + end, !step.invert);
    }
    if (at < word.end) add_part(word.end, step.invert);
  }
  std::erase_if(next_words_, [](ByteRange word) { return word.begin == word.end; });
  words_.swap(next_words_);
}

template <class Respell>
void Words::respell_each(Respell respell) {
  next_bytes_.clear();
  starts_text_ = starts_text_ && !words_.empty() && words_[0].begin == 0;
  for (ByteRange& word : words_) {
    const size_t begin = next_bytes_.size();
    respell(view(word), starts_text_ && begin == 0);
    word = {begin, next_bytes_.size()};
    if (word.end > max_bytes_)
      fail("the pre-tokenizer grows the text over {}-fold", kMaxSplitGrowth);
  }
  bytes_.swap(next_bytes_);
}

void Words::apply(const MarkSpacesStep& step) {
  using Prefix = MarkSpacesStep::Prefix;
  respell_each([&](std::string_view word, bool is_first) {
    const bool wants_prefix =
        step.prefix == Prefix::every_word || (step.prefix == Prefix::first_word && is_first);
    if (wants_prefix && word[0] != ' ' && !word.starts_with(step.mark)) next_bytes_ += step.mark;
    for (const char byte : word) {
      if (byte == ' ') {
        next_bytes_ += step.mark;
      } else {
        next_bytes_ += byte;
      }
    }
  });
}

void Words::apply(const ByteLevelStep&) {
  respell_each([&](std::string_view word, bool) { append_byte_level(next_bytes_, word); });
}

}  // namespace puna
