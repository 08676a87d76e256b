#include "text/grammar/trie_walker.h"

namespace puna {
namespace {

constexpr auto kUnknown = State(UINT32_MAX);
// Past this many rows, of 1 KiB each, the table is dropped before the next walk.
constexpr size_t kMaxRows = 4000;

}  // namespace

// Breadth first, so that the trie is read in order and no branch depends on whether a byte fits.
size_t TrieWalker::walk(Earley& parser, std::span<const Visit> starts, uint8_t plain_length,
                        TokenBits& bits, Exits* exits) {
  if (cuts_.empty() || cuts_.size() > kMaxRows) {
    row_of_.clear();
    transitions_.assign(256, State::dead);
    cuts_.resize(1);
  }
  if (level_.size() < starts.size()) level_.resize(starts.size());
  std::copy(starts.begin(), starts.end(), level_.begin());
  const TokenTrie::Node* nodes = tokens_->nodes().data();
  uint32_t* words = bits.data();
  size_t visits = 0;
  for (size_t count = starts.size(); count > 0;) {
    size_t next_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto [parent, from] = level_[i];
      if (exits != nullptr && parser.is_match(from)) {
        exits->nodes.push_back(parent);
        if (exits->nodes.size() > Exits::kMost) return visits;
      }
      if (next_level_.size() < next_count + 256) next_level_.resize(2 * next_count + 256);
      const bool has_row = size_t(from) < row_of_.size() && row_of_[size_t(from)] != 0;
      const size_t row = has_row ? row_of_[size_t(from)] : add_row(parser, from);
      const State* after_byte = &transitions_[row * 256];
      Visit* next = next_level_.data();
      const uint32_t first = nodes[parent].first_child, end = first + nodes[parent].children;
      uint32_t at = first;
      for (; at < end && nodes[at].plain_length > plain_length; ++at) {
        const TokenTrie::Node child = nodes[at];
        State to = after_byte[child.byte];
        if (to == kUnknown) [[unlikely]] {
          to = add_transition(parser, from, child.byte);
        }
        const bool fits = to != State::dead;
        words[uint32_t(child.token) / 32] |= uint32_t{fits} << uint32_t(child.token) % 32;
        next[next_count] = {at, to};
        next_count += fits & (child.children != 0);
      }
      visits += at - first;
    }
    level_.swap(next_level_);
    count = next_count;
  }
  return visits;
}

uint32_t TrieWalker::add_row(Earley& parser, State state) {
  parser.expressions().store().budget.spend(128 + parser.scan_count(state) / 4);
  const FirstSet first_set = parser.first_set(state);
  const size_t row = cuts_.size();
  cuts_.push_back(first_set.cuts);
  transitions_.resize((row + 1) * 256);
  for (int byte = first_set.bytes.next_from(0); byte < 256;) {
    const int end = first_set.end_of_run(byte);
    std::fill_n(&transitions_[row * 256 + size_t(byte)], end - byte, kUnknown);
    byte = first_set.bytes.next_from(end);
  }
  if (row_of_.size() <= size_t(state)) row_of_.resize(size_t(state) + 1);
  return row_of_[size_t(state)] = uint32_t(row);
}

State TrieWalker::add_transition(Earley& parser, State from, uint8_t byte) {
  const State to = parser.after_byte(from, byte);
  const size_t row = row_of_[size_t(from)];
  const int first = cuts_[row].last_to(byte);
  std::fill_n(&transitions_[row * 256 + size_t(first)], cuts_[row].next_from(byte + 1) - first, to);
  return to;
}

}  // namespace puna
