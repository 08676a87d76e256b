#include "text/tokenizer/splitter.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

// Real pipelines stay under 4. Steps that each double the text would exhaust memory.
constexpr size_t kMaxSplitGrowth = 16;

constexpr size_t kMaxKeptSpellingBytes = 1 << 16;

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

void write_marked(std::string& out, const MarkSpacesStep& step, std::string_view word,
                  bool is_first) {
  using Prefix = MarkSpacesStep::Prefix;
  const bool wants_prefix =
      step.prefix == Prefix::every_word || (step.prefix == Prefix::first_word && is_first);
  const std::string_view mark = step.mark;
  const bool adds_prefix = wants_prefix && word[0] != ' ' && !word.starts_with(mark);
  const size_t marks = size_t(std::ranges::count(word, ' ')) + adds_prefix;
  out.resize(word.size() + adds_prefix + marks * (mark.size() - 1) + 4);
  // A mark is one character, so it fits the four bytes that are written for each byte of the word.
  const auto mark_bytes = uint32_t(load_up_to_8(mark));
  char* end = out.data();
  const auto write = [&](uint8_t byte) {
    const uint32_t is_space = -uint32_t(byte == ' ');
    const uint32_t bytes = byte ^ ((mark_bytes ^ ' ') & is_space);
    std::memcpy(end, &bytes, sizeof bytes);
    end += 1 + ((mark.size() - 1) & is_space);
  };
  if (adds_prefix) write(' ');
  for (const char byte : word) write(uint8_t(byte));
  out.resize(size_t(end - out.data()));
}

}  // namespace

MarkSpacesStep::Prefix prefix_of_scheme(std::string_view scheme) {
  if (scheme == "never") return MarkSpacesStep::Prefix::no_word;
  if (scheme == "first") return MarkSpacesStep::Prefix::first_word;
  if (scheme == "always") return MarkSpacesStep::Prefix::every_word;
  fail("prepend_scheme {} is not supported", quote(scheme));
}

WordSplitter::WordSplitter(std::span<const SplitterStep> steps)
    : steps_(steps), scratch_(steps.size()) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto* step = std::get_if<SplitStep>(&steps[i]);
    if (step != nullptr && step->behavior == Behavior::isolated && step->pattern.nfa() != nullptr) {
      scratch_[i].dfa.emplace(step->pattern);
    }
  }
}

void WordSplitter::split(std::string_view text, bool starts_text, const Visit& visit) {
  max_bytes_ = kMaxSplitGrowth * text.size();
  visit_ = &visit;
  pass(0, text, starts_text);
  for (Scratch& scratch : scratch_) {
    scratch.spelled_bytes = 0;
    if (scratch.spelled.capacity() > kMaxKeptSpellingBytes) std::string().swap(scratch.spelled);
  }
}

// Takes `word` through the steps from `index` on. `is_first` says that it begins the whole text.
inline void WordSplitter::pass(size_t index, std::string_view word, bool is_first) {
  if (word.empty()) return;
  if (index == steps_.size()) {
    return (*visit_)(Words::between(word, std::array{size_t{0}, word.size()}));
  }
  if (std::holds_alternative<SpaceSplitStep>(steps_[index])) {
    return cut_at_spaces(index, word, is_first);
  }
  if (!std::holds_alternative<SplitStep>(steps_[index])) return respell(index, word, is_first);
  const size_t done = scratch_[index].dfa ? cut_by_dfa(index, word, is_first) : 0;
  if (done < word.size()) cut(index, word.substr(done), is_first && done == 0);
}

void WordSplitter::pass(size_t index, const Words& words, bool is_first) {
  if (index == steps_.size()) return (*visit_)(words);
  for (size_t i = 0; i < words.size(); ++i) pass(index, words[i], is_first && words.begins[i] == 0);
}

// No branch in the loop depends on where a word ends.
void WordSplitter::cut_at_spaces(size_t index, std::string_view word, bool is_first) {
  const bool isolates = std::get<SpaceSplitStep>(steps_[index]).isolates_punctuation;
  const unsigned apart = kIsSpace | (isolates ? kIsPunctuation : 0);
  std::array<size_t, kWordsPerBatch + 1> begins;
  std::array<size_t, kWordsPerBatch> ends;
  for (size_t at = 0; at < word.size();) {
    size_t begun = 0;
    size_t ended = 0;
    unsigned previous = kIsSpace;
    while (at < word.size()) {
      const auto [code, size] = character_at(word, at);
      const unsigned current = traits_of(code) & apart;
      const size_t is_cut = (previous | current) != 0;
      begins[begun] = ends[ended] = at;
      begun += is_cut & (current != kIsSpace);
      ended += is_cut & (previous != kIsSpace);
      if (ended == kWordsPerBatch) break;
      previous = current;
      at += size;
    }
    if (at == word.size() && begun > ended) ends[ended++] = at;
    pass(index + 1, {word, {begins.data(), ended}, {ends.data(), ended}}, is_first);
  }
}

void WordSplitter::respell(size_t index, std::string_view word, bool is_first) {
  Scratch& scratch = scratch_[index];
  if (const auto* step = std::get_if<MarkSpacesStep>(&steps_[index])) {
    write_marked(scratch.spelled, *step, word, is_first);
  } else {
    scratch.spelled.clear();
    append_byte_level(scratch.spelled, word);
  }
  scratch.spelled_bytes += scratch.spelled.size();
  if (scratch.spelled_bytes > max_bytes_) {
    fail("the pre-tokenizer grows the text over {}-fold", kMaxSplitGrowth);
  }
  pass(index + 1, scratch.spelled, is_first);
}

// Returns how many bytes it has cut: all of them, unless the DFA gave up.
size_t WordSplitter::cut_by_dfa(size_t index, std::string_view word, bool is_first) {
  SplitDfa& dfa = *scratch_[index].dfa;
  dfa.start(word);
  std::array<size_t, kWordsPerBatch + 1> bounds;
  bounds[0] = 0;
  for (size_t count; bounds[0] < word.size() && (count = dfa.cut(bounds)) > 0;) {
    pass(index + 1, Words::between(word, std::span(bounds).first(count + 1)), is_first);
    bounds[0] = bounds[count];
  }
  return bounds[0];
}

void WordSplitter::cut(size_t index, std::string_view word, bool is_first) {
  const auto& step = std::get<SplitStep>(steps_[index]);
  size_t begin = 0;  // of the word that is growing, which ends at `at`
  size_t at = 0;
  std::optional<bool> previous;
  std::array<size_t, kWordsPerBatch> begins;
  std::array<size_t, kWordsPerBatch> ends;
  size_t count = 0;
  const auto pass_batch = [&] {
    pass(index + 1, {word, {begins.data(), count}, {ends.data(), count}}, is_first);
    count = 0;
  };
  const auto end_word = [&] {
    begins[count] = begin;
    ends[count] = at;
    count += at > begin;
    if (count == kWordsPerBatch) pass_batch();
    begin = at;
  };
  const auto add_part = [&](size_t end, bool is_match) {
    if (previous && !joins(step.behavior, *previous, is_match)) end_word();
    previous = is_match;
    at = end;
    if (is_match && step.behavior == Behavior::removed) begin = end;
  };
  step.pattern.for_each_match(word, [&](ByteRange match) {
    if (at < match.begin) add_part(match.begin, step.invert);
    add_part(match.end, !step.invert);
  });
  if (at < word.size()) add_part(word.size(), step.invert);
  end_word();
  pass_batch();
}

}  // namespace puna
