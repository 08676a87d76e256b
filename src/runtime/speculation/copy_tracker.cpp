#include "runtime/speculation/copy_tracker.h"

#include <algorithm>

namespace puna {
namespace {

// These are in tokens.
constexpr int kShortestCopy = 3;
constexpr int kSureCopy = 8;
constexpr int kLongestEdit = 12;
constexpr int kLongestDetour = 32;  // of the reply, after which its source is forgotten
constexpr int kRunAfterEdit = 10;

}  // namespace

int match_length(std::span<const Token> tokens, int place) {
  int length = 0;
  while (length < std::min(place, kLongestMatch) &&
         tokens[place - 1 - length] == tokens[tokens.size() - 1 - length])
    ++length;
  return length;
}

void CopyTracker::offer(int source, int length) {
  if (length < kShortestCopy || length <= run) return;
  place = source;
  run = length;
  replaced = 0;
}

int CopyTracker::after_edited_word(std::span<const Token> tokens,
                                   const Substitutions& words) const {
  int end = edit->source + 1;
  while (end < last_resumption(tokens) && words.joins(tokens[end - 1], tokens[end])) ++end;
  return end;
}

int CopyTracker::last_resumption(std::span<const Token> tokens) const {
  const auto size = int(tokens.size());
  return std::min(size - 1, edit->source + size - edit->written + kLongestEdit);
}

// Returns false if the last token is neither the source's nor its replacement's.
bool CopyTracker::advance(const DraftText& text, Substitutions& words) {
  const Token token = text.tokens.back();
  if (const auto* replacement = words.at(text.verified(), place)) {
    const int rule = replacement->rule;
    const bool is_made =
        replaced < std::ssize(replacement->tokens) && replacement->tokens[replaced] == token;
    if (is_made && ++replaced < std::ssize(replacement->tokens)) return true;
    if (is_made) {
      place += replacement->source_size;
      replaced = 0;
    }
    if (text.drafted == 0) words.count(rule, is_made);
    if (is_made) return true;
  }
  if (replaced > 0 || text.tokens[place] != token) return false;
  ++place;
  return true;
}

// The edit closes where two tokens match again, or one right after the edited word.
void CopyTracker::resume(const DraftText& text, Substitutions& words) {
  const auto size = int(text.tokens.size());
  const int after_word = after_edited_word(text.tokens, words);
  for (int at = edit->source + 1; at <= last_resumption(text.tokens); ++at) {
    const int length =
        std::min({match_length(text.tokens, at), at - edit->source, size - edit->written});
    if (length < (at == after_word + 1 ? 1 : 2)) continue;
    if (text.drafted == 0 && size - length - edit->written <= kLongestEdit)
      words.learn(text.tokens, {edit->source, at - length}, {edit->written, size - length});
    *this = {at, std::min(edit->run, kRunAfterEdit) + length};
    return;
  }
  if (size - edit->written > kLongestDetour) edit.reset();
}

void CopyTracker::follow(const DraftText& text, Substitutions& words) {
  if (place > 0 && advance(text, words) && place < std::ssize(text.tokens)) {
    ++run;
  } else if (place > 0) {
    // A short copy within an edit, as of the new name from the instruction, leaves it open.
    if (!edit || run >= kSureCopy) edit = Edit{place, int(text.tokens.size()) - 1 - replaced, run};
    *this = {.edit = edit};
  }
  if (edit) resume(text, words);
}

}  // namespace puna
