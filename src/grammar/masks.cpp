#include "grammar/masks.h"

#include <utility>

namespace puna {
namespace {

constexpr auto kUnknown = State(UINT32_MAX);
constexpr size_t kCacheBytes = size_t{16} << 20;  // for the transitions, and again for the masks
// A mask that took fewer visits is as quick to find again as to store.
constexpr size_t kVisitsWorthKeeping = 400;

template <class Visit>
size_t each_token(const CodeRanges& ids, const TokenTrie& tokens, Visit visit) {
  size_t count = 0;
  for (const CodeRange range : ids) {
    const Token last = std::min(range.last, tokens.tokenizer().size() - 1);
    for (Token id = std::max(range.first, 0); id <= last; ++id, ++count) visit(id);
  }
  return count;
}

}  // namespace

Masks::Masks(Earley& parser, const TokenTrie& tokens)
    : tokens_(&tokens), horizon_(parser.expressions(), tokens.longest_piece()) {}

const TokenBits& Masks::after(Earley& parser, State state) {
  state = blurred(parser, state);
  if (const auto found = known_.find(state); found != known_.end()) return *found->second;
  if (known_.size() * bits_.size() * sizeof(uint32_t) > kCacheBytes) known_.clear();
  if (transitions_.empty() || transitions_.size() * sizeof(State) > kCacheBytes) {
    row_of_.clear();
    transitions_.assign(256, State::dead);
    cuts_.resize(1);
  }

  size_t visits = add_text_tokens(parser, state);
  visits += add_named_tokens(parser, state);
  for (const Token end : tokens_->tokenizer().end_tokens()) {
    set_bit(bits_, end, parser.is_match(state));
  }
  if (visits >= kVisitsWorthKeeping) known_[state] = std::make_shared<const TokenBits>(bits_);
  return bits_;
}

State Masks::blurred(Earley& parser, State state) {
  std::vector<Earley::Scan> scans;
  bool differs = false;
  for (size_t i = 0; i < parser.scan_count(state); ++i) {
    Earley::Scan& scan = scans.emplace_back(parser.scan(state, i));
    const Expr rest = horizon_.blurred(parser.expressions().store(), scan.rest);
    differs |= std::exchange(scan.rest, rest) != rest;
  }
  return differs ? parser.state_of(scans, parser.is_match(state)) : state;
}

size_t Masks::add_text_tokens(Earley& parser, State state) {
  uint32_t run = 0;
  for (size_t i = 0; i < parser.scan_count(state); ++i) {
    run =
        std::max(run, horizon_.plain_run(parser.expressions().store(), parser.scan(state, i).rest));
  }
  const TokenTrie::Slice& slice = tokens_->largest_slice_within(run);
  if (slice.length == 0) {
    bits_.assign(slice.tokens.size(), 0);
  } else {
    bits_ = slice.tokens;
  }
  const size_t visits = walk(parser, state, slice.length);
  for (const auto& [twin, named] : tokens_->twins()) set_bit(bits_, twin, has_bit(bits_, named));
  return visits + each_token(parser.reserved_tokens(), *tokens_,
                             [&](Token id) { set_bit(bits_, id, false); });
}

size_t Masks::add_named_tokens(Earley& parser, State state) {
  size_t visits = 0;
  for (size_t i = 0; i < parser.scan_count(state); ++i) {
    const Earley::Scan scan = parser.scan(state, i);
    if (scan.rest != Expr::nothing) continue;
    const TokenSet& set = parser.token_set(scan.terminal);
    size_t work = 0;
    if (set.is_negated) {
      TokenBits others = tokens_->text_tokens();
      work = others.size() +
             each_token(set.ids, *tokens_, [&](Token id) { set_bit(others, id, false); });
      for (size_t word = 0; word < others.size(); ++word) bits_[word] |= others[word];
    } else {
      work = each_token(set.ids, *tokens_, [&](Token id) { set_bit(bits_, id, true); });
    }
    parser.expressions().store().budget.spend(work / 8);
    visits += work;
  }
  return visits;
}

// Adds the tokens that the slice of `plain_length` lacks, and returns how many nodes it visited.
// A level at a time, the trie is read in order, and no branch depends on whether a byte fits.
size_t Masks::walk(Earley& parser, State state, uint8_t plain_length) {
  const TokenTrie::Node* nodes = tokens_->nodes().data();
  uint32_t* bits = bits_.data();
  size_t visits = 0;
  if (level_.empty()) level_.resize(1);
  level_[0] = {0, state};
  for (size_t count = 1; count > 0;) {
    size_t next_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto [parent, from] = level_[i];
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
        bits[uint32_t(child.token) / 32] |= uint32_t{fits} << uint32_t(child.token) % 32;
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

uint32_t Masks::add_row(Earley& parser, State state) {
  parser.expressions().store().budget.spend(128 + parser.scan_count(state) / 4);
  const Front front = parser.front(state);
  const size_t row = cuts_.size();
  cuts_.push_back(front.cuts);
  transitions_.resize((row + 1) * 256);
  for (int byte = front.bytes.next_from(0); byte < 256;) {
    const int end = front.end_of_run(byte);
    std::fill_n(&transitions_[row * 256 + size_t(byte)], end - byte, kUnknown);
    byte = front.bytes.next_from(end);
  }
  if (row_of_.size() <= size_t(state)) row_of_.resize(size_t(state) + 1);
  return row_of_[size_t(state)] = uint32_t(row);
}

State Masks::add_transition(Earley& parser, State from, uint8_t byte) {
  const State to = parser.after_byte(from, byte);
  const size_t row = row_of_[size_t(from)];
  const int first = cuts_[row].last_to(byte);
  std::fill_n(&transitions_[row * 256 + size_t(first)], cuts_[row].next_from(byte + 1) - first, to);
  return to;
}

}  // namespace puna
