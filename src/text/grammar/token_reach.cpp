#include "text/grammar/token_reach.h"

#include "text/grammar/token_trie.h"

namespace puna {
namespace {

using Kind = ExpressionStore::Kind;
// Giving up at this depth only costs speed.
constexpr int kMaxLookDepth = 48;

bool is_subset(ExpressionStore& store, Expr small, Expr large) {
  return store.is_empty(store.without(small, large));
}

}  // namespace

TokenReach::TokenReach(Expressions& expressions, uint32_t longest_piece)
    : reach_(longest_piece + 1), plain_character_(expressions.character_of(plain_characters())) {}

Expr TokenReach::simplified(ExpressionStore& store, Expr set, int depth) {
  if (store.node(set).largest_count < reach_ || depth > kMaxLookDepth) return set;
  if (const auto known = simplified_.find(set); known != simplified_.end()) return known->second;
  const Expr result = simplify_anew(store, set, depth + 1);
  return simplified_[set] = result;
}

Expr TokenReach::simplify_anew(ExpressionStore& store, Expr set, int depth) {
  const auto part = [&](size_t index) {
    return simplified(store, store.operand(set, index), depth);
  };
  switch (store.node(set).kind) {
    case Kind::repeat:
      if (store.most(set) < reach_) return set;
      return store.repeat(store.operand(set, 0), std::min(store.least(set), reach_), kEndless);
    case Kind::pair: {
      const Expr head = part(0);
      return store.pair(head, part(1));
    }
    case Kind::either: {
      std::vector<Expr> options;
      for (size_t i = 0; i < store.operand_count(set); ++i) options.push_back(part(i));
      return store.either(options);
    }
    case Kind::both:
      // In an intersection, a distant count can decide whether a token leads to a match at all.
      for (size_t i = 0; i < 2; ++i) {
        if (is_idle_limit(store, store.operand(set, 1 - i), store.operand(set, i))) return part(i);
      }
      return set;
    default: return set;
  }
}

// Whether `limit` only bounds the length of `set`, and leaves room to finish after any token.
bool TokenReach::is_idle_limit(ExpressionStore& store, Expr limit, Expr set) const {
  if (store.node(limit).kind != Kind::repeat || store.least(limit) > 0) return false;
  if (!store.node(set).is_simple) return false;
  if (store.most(limit) < uint64_t{reach_} + store.node(set).longest_finish) return false;
  if (store.node(set).largest_count >= reach_) return false;  // the proof would count it down
  return is_subset(store, set, store.repeat(store.operand(limit, 0), 0, kEndless));
}

uint32_t TokenReach::plain_run(ExpressionStore& store, Expr set, int depth) {
  const ByteSet& next = store.first_set(set).bytes;
  const bool is_wide = next.has(' ') && next.has('a') && next.has(0xe4);
  if (!is_wide || depth > kMaxLookDepth) return 0;
  if (const auto known = plain_runs_.find(set); known != plain_runs_.end()) return known->second;
  store.budget.spend(2);
  const uint32_t run = plain_run_anew(store, set, depth + 1);
  return plain_runs_[set] = run;
}

uint32_t TokenReach::plain_run_anew(ExpressionStore& store, Expr set, int depth) {
  const auto run = [&](size_t index) { return plain_run(store, store.operand(set, index), depth); };
  const Expr first = store.operand(set, 0);
  switch (store.node(set).kind) {
    case Kind::repeat:
      if (set == store.any_bytes()) return kEndless;
      return is_subset(store, plain_character_, first) ? store.most(set) : run(0);
    case Kind::pair:
      if (store.is_empty(set)) return 0;
      if (const uint32_t head = run(0); head > 0) return head;
      if (is_subset(store, plain_character_, first)) return std::min(run(1), kEndless - 1) + 1;
      return store.node(first).is_nullable ? run(1) : 0;
    case Kind::either: {
      uint32_t longest = 0;
      for (size_t i = 0; i < store.operand_count(set); ++i) longest = std::max(longest, run(i));
      return longest;
    }
    case Kind::without:
      // An endless run can always outgrow what is removed, if that has a longest text.
      return store.node(store.operand(set, 1)).longest < kEndless && run(0) == kEndless ? kEndless
                                                                                        : 0;
    default: return 0;
  }
}

}  // namespace puna
