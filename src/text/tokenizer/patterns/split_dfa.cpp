#include "text/tokenizer/patterns/split_dfa.h"

#include <algorithm>

#include "text/tokenizer/characters.h"

namespace puna {
namespace {

constexpr size_t kMaxDfaStates = 256;
constexpr size_t kMaxReadsPerByte = 8;

}  // namespace

SplitDfa::SplitDfa(const Pattern& pattern)
    : pattern_(pattern), nfa_(*pattern.nfa()), classes_(0x80) {
  state_of({});
  state_of({{nfa_.start}, false});
  for (int byte = 0; byte < 256; ++byte) {
    if (byte >= 0x80 || may_begin_match(byte)) first_bytes_.add(uint8_t(byte));
    if (byte < 0x80 && classes_[byte] < kLeapClasses) leap_classes_[byte] = classes_[byte];
  }
}

bool SplitDfa::may_begin_match(int32_t code) {
  try {
    return move(kStart, class_of(code)).next != kDead;
  } catch (const TooCostly&) {
    return true;
  }
}

void SplitDfa::start(std::string_view text) {
  text_ = text;
  work_left_ = kMaxReadsPerByte * (text.size() + 64);
}

inline SplitDfa::Class SplitDfa::class_of(int32_t code) {
  const bool is_known = size_t(code) < classes_.size() && classes_[size_t(code)] != kUnknownClass;
  return is_known ? classes_[size_t(code)] : learn_class(code);
}

SplitDfa::Class SplitDfa::learn_class(int32_t code) {
  if (code < 0) return class_of(Pattern::kInvalidByteStandIn);
  const uint64_t atoms = pattern_.atoms_that_take(code);
  const auto kind = Class(std::find(class_atoms_.begin() + kNoAtoms, class_atoms_.end(), atoms) -
                          class_atoms_.begin());
  if (kind == kMaxClasses) throw TooCostly();
  if (kind == class_atoms_.size()) class_atoms_.push_back(atoms);
  if (size_t(code) >= classes_.size()) classes_.resize(size_t(code | 0xFFF) + 1);
  return classes_[size_t(code)] = kind;
}

SplitDfa::State SplitDfa::state_of(const StateKey& key) {
  if (const auto known = states_.find(key); known != states_.end()) return known->second;
  if (states_.size() == kMaxDfaStates) throw TooCostly();
  const auto state = State(moves_.size());
  keys_.push_back(&states_.emplace(key, state).first->first);
  moves_.resize(state + kMaxClasses);
  onward_.resize(moves_.size(), kDead);
  cuts_.resize(moves_.size());
  leaps_.resize(states_.size() * kLeapClasses * kLeapClasses);
  return state;
}

inline SplitDfa::Move SplitDfa::move(State state, Class kind) {
  const Move known = moves_[state + kind];
  return known.is_known ? known : learn_move(state, kind);
}

// Follows the threads in the order in which a backtracking matcher would try them. Those after the
// first that reaches a match would never be tried.
SplitDfa::Move SplitDfa::learn_move(State state, Class kind) {
  const Threads& threads = keys_[state / kMaxClasses]->first;
  Threads pending(threads.rbegin(), threads.rend());
  Threads next;
  std::vector<bool> visited(nfa_.nodes.size());
  Move found{.is_known = true};
  while (!pending.empty() && !found.follows_match) {
    const uint16_t index = pending.back();
    pending.pop_back();
    if (visited[index]) continue;
    visited[index] = true;
    const Nfa::Node& node = nfa_.nodes[index];
    const bool takes = (class_atoms_[kind] >> node.atom & 1) != 0;
    if (node.kind == Nfa::Node::match) {
      found.follows_match = true;
    } else if (node.kind == Nfa::Node::choice) {
      pending.insert(pending.end(), {node.second, node.next});
    } else if (takes != (node.kind == Nfa::Node::not_ahead)) {
      (node.kind == Nfa::Node::take ? next : pending).push_back(node.next);
    }
  }
  found.next = next.empty() ? kDead : state_of({next, found.follows_match});
  const bool cuts = found.next == kDead && found.follows_match;
  const State onward = cuts ? move(kStart, kind).next : found.next;
  onward_[state + kind] = onward;
  cuts_[state + kind] = cuts;
  return moves_[state + kind] = found;
}

// The end of the match at `begin`, or `begin` if there is none.
inline size_t SplitDfa::match_end(size_t begin) {
  size_t end = begin;
  size_t at = begin;
  State state = kStart;
  while (state != kDead && at < text_.size()) {
    const auto [code, size] = character_at(text_, at);
    const Move step = move(state, class_of(code));
    if (step.follows_match) end = at;
    state = step.next;
    at += size;
  }
  if (state != kDead && move(state, kNoAtoms).follows_match) end = at;
  if (at - begin > work_left_) throw TooCostly();
  work_left_ -= at - begin;
  return end;
}

// The first match from `from` on. Both its ends are the end of the text if there is none.
ByteRange SplitDfa::find(size_t from) {
  const std::string_view text = text_;
  for (size_t at = from;;) {
    if (at < text.size() && uint8_t(text[at]) < 0x80) at = first_bytes_.find(text, at);
    if (at == text.size()) return {at, at};
    const auto [code, size] = character_at(text, at);
    if (move(kStart, class_of(code)).next != kDead) {
      if (const size_t end = match_end(at); end > at) return {at, end};
    }
    at += size;
  }
}

// Takes pairs of ASCII characters for as long as their leaps are known, and then learns one more.
[[gnu::always_inline]] inline void SplitDfa::leap(std::span<size_t> bounds, size_t& count,
                                                  size_t& at, size_t& state) {
  constexpr size_t kLeapsPerMove = kLeapClasses * kLeapClasses / kMaxClasses;
  const std::string_view text = text_;
  Leap* leaps = leaps_.data();
  size_t row = state * kLeapsPerMove;
  for (; at + 1 < text.size() && count + 3 < bounds.size(); at += 2) {
    const auto first = uint8_t(text[at]);
    const auto second = uint8_t(text[at + 1]);
    if ((first | second) >= 0x80) break;
    // Each step waits for `row`, so the rest of the address is made first. The asm keeps that
    // order.
    Leap* column = leaps + leap_classes_[first] * kLeapClasses + leap_classes_[second];
    asm("" : "+r"(column));
    Leap& known = column[row];
    if (known.next_row == 0) [[unlikely]] {
      const size_t first_move = row / kLeapsPerMove + leap_classes_[first];
      const size_t second_move = onward_[first_move] + leap_classes_[second];
      known = {uint32_t(onward_[second_move] * kLeapsPerMove), cuts_[first_move],
               cuts_[second_move]};
      break;
    }
    const Leap taken = known;
    row = taken.next_row;
    bounds[count + 1] = at;
    count += taken.first_cuts;
    bounds[count + 1] = at + 1;
    count += taken.second_cuts;
  }
  state = row / kLeapsPerMove;
}

// The loop that takes most of the text. No branch in it depends on where a word ends.
size_t SplitDfa::cut_quickly(std::span<size_t> bounds, size_t count) {
  const std::string_view text = text_;
  const std::span<const Class> classes = classes_;
  const State* onward = onward_.data();
  const uint8_t* cuts = cuts_.data();
  size_t state = kStart;
  size_t at = bounds[count];
  while (at < text.size() && count + 1 < bounds.size()) {
    if (uint8_t(text[at]) < 0x80) leap(bounds, count, at, state);
    if (at == text.size()) break;
    const auto [code, size] = character_at(text, at);
    if (size_t(code) >= classes.size()) return count;
    const size_t kind = classes[size_t(code)];
    const size_t next = (onward + kind)[state];
    bounds[count + 1] = at;
    count += (cuts + kind)[state];
    if (next != kDead) [[likely]] {
      state = next;
      at += size;
      continue;
    }
    // A match often ends one byte back, as \s+(?!\S) leaves the last space to the next word.
    const Move stuck = moves_[state + kind];
    if (!stuck.is_known || stuck.follows_match || !keys_[state / kMaxClasses]->second ||
        uint8_t(text[at - 1]) >= 0x80) {
      return count;
    }
    bounds[++count] = --at;
    state = kStart;
  }
  const bool ends_text = at == text.size() && moves_[state + kNoAtoms].follows_match;
  if (ends_text && count + 1 < bounds.size()) bounds[++count] = at;
  return count;
}

size_t SplitDfa::cut(std::span<size_t> bounds) {
  size_t count = 0;
  try {
    for (;;) {
      count = cut_quickly(bounds, count);
      if (bounds[count] == text_.size() || count + 2 >= bounds.size()) break;
      const auto [begin, end] = find(bounds[count]);
      if (begin > bounds[count]) bounds[++count] = begin;
      if (end > begin) bounds[++count] = end;
    }
  } catch (const TooCostly&) {
    work_left_ = 0;
  }
  return count;
}

}  // namespace puna
