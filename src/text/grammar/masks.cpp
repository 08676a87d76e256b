#include "text/grammar/masks.h"

#include <utility>

namespace puna {
namespace {

constexpr size_t kCacheBytes = size_t{32} << 20;
// A mask that took fewer visits is about as quick to find again as to store.
constexpr size_t kVisitsWorthKeeping = 2000;
// A terminal with this many next bytes is walked by itself, unless there are more than a few such.
constexpr int kWideFirstSet = 20;
constexpr size_t kMaxWideScans = 4;

void add_all(TokenBits& bits, const TokenBits& more) {
  for (size_t word = 0; word < more.size(); ++word) bits[word] |= more[word];
}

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
    : tokens_(&tokens), reach_(parser.expressions(), tokens.longest_piece()), walker_(tokens) {}

const TokenBits& Masks::after(Earley& parser, State state) {
  state = simplified(parser, state);
  if (state == state_of_bits_) return bits_;
  if (const auto found = known_.find(state); found != known_.end()) return *found->second;
  if (cached_bytes_ > kCacheBytes) {
    known_.clear();
    interiors_.clear();
    cached_bytes_ = 0;
  }

  state_of_bits_ = State::dead;
  size_t visits = find_text_tokens(parser, state);
  for (const auto& [twin, named] : tokens_->twins()) set_bit(bits_, twin, has_bit(bits_, named));
  visits +=
      each_token(parser.reserved_tokens(), *tokens_, [&](Token id) { set_bit(bits_, id, false); });
  visits += add_named_tokens(parser, state);
  for (const Token end : tokens_->tokenizer().end_tokens()) {
    set_bit(bits_, end, parser.is_match(state));
  }
  state_of_bits_ = state;
  if (visits >= kVisitsWorthKeeping) {
    known_[state] = std::make_shared<const TokenBits>(bits_);
    cached_bytes_ += bits_.size() * sizeof(uint32_t);
  }
  return bits_;
}

State Masks::simplified(Earley& parser, State state) {
  std::vector<Earley::Scan> scans;
  bool differs = false;
  for (size_t i = 0; i < parser.scan_count(state); ++i) {
    Earley::Scan& scan = scans.emplace_back(parser.scan(state, i));
    const Expr rest = reach_.simplified(parser.expressions().store(), scan.rest);
    differs |= std::exchange(scan.rest, rest) != rest;
  }
  return differs ? parser.state_of(scans, parser.is_match(state)) : state;
}

// Sets `bits_` to the text tokens that may follow. Returns the trie nodes visited, not counting
// those of the cached interiors.
size_t Masks::find_text_tokens(Earley& parser, State state) {
  ExpressionStore& store = parser.expressions().store();
  std::vector<Earley::Scan> wide, others;
  uint32_t run = 0;
  for (size_t i = 0; i < parser.scan_count(state); ++i) {
    const Earley::Scan scan = parser.scan(state, i);
    const bool is_wide =
        wide.size() < kMaxWideScans && store.first_set(scan.rest).bytes.count() >= kWideFirstSet;
    (is_wide ? wide : others).push_back(scan);
    run = std::max(run, reach_.plain_run(store, scan.rest));
  }
  const TokenTrie::Slice& slice = tokens_->largest_slice_within(run);
  if (slice.length == 0) {
    bits_.assign(slice.tokens.size(), 0);
  } else {
    bits_ = slice.tokens;
  }

  std::vector<TrieWalker::Visit> starts;
  for (const Earley::Scan& scan : wide) {
    const Interior* interior = interior_of(parser, scan.rest, slice.length);
    if (interior == nullptr) {
      others.push_back(scan);
      continue;
    }
    add_all(bits_, interior->tokens);
    const State opened = parser.after_end_of(scan);
    for (const uint32_t node : interior->exits.nodes) starts.push_back({node, opened});
  }
  if (others.size() < parser.scan_count(state)) state = parser.state_of(others, false);
  if (state != State::dead) starts.push_back({0, state});
  return walker_.walk(parser, starts, slice.length, bits_);
}

// Returns null if the terminal can end at so many nodes that caching would save nothing.
const Masks::Interior* Masks::interior_of(Earley& parser, Expr rest, uint8_t plain_length) {
  const uint64_t key = uint64_t(rest) << 8 | plain_length;
  if (const auto found = interiors_.find(key); found != interiors_.end())
    return found->second.get();
  auto interior = std::make_shared<Interior>(Interior{.tokens = TokenBits(bits_.size())});
  const TrieWalker::Visit root = {0, parser.alone(rest)};
  walker_.walk(parser, {&root, 1}, plain_length, interior->tokens, &interior->exits);
  cached_bytes_ += (bits_.size() + interior->exits.nodes.size()) * sizeof(uint32_t);
  if (interior->exits.nodes.size() > TrieWalker::Exits::kMost) interior = nullptr;
  return (interiors_[key] = interior).get();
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
      add_all(bits_, others);
    } else {
      work = each_token(set.ids, *tokens_, [&](Token id) { set_bit(bits_, id, true); });
    }
    parser.expressions().store().budget.spend(work / 8);
    visits += work;
  }
  return visits;
}

}  // namespace puna
