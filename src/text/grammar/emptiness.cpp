// Decides whether an expression matches anything, which only `both` and `without` put in doubt.

#include <queue>

#include "text/grammar/expression_store.h"

namespace puna {

bool ExpressionStore::is_empty(Expr set, int depth) {
  Emptiness found = judge_by_parts(set, depth);
  if (found == Emptiness::unknown) {
    found = search_for_match(set, depth) ? Emptiness::inhabited : Emptiness::empty;
  }
  nodes_[size_t(set)].emptiness = found;
  return found == Emptiness::empty;
}

ExpressionStore::Emptiness ExpressionStore::judge_by_parts(Expr set, int depth) {
  if (node(set).emptiness != Emptiness::unknown) return node(set).emptiness;
  check_depth(depth);
  const auto lacks = [&](size_t index) {
    budget.spend(1);
    return is_empty(operand(set, index), depth + 1);
  };
  const auto verdict = [](bool empty) { return empty ? Emptiness::empty : Emptiness::inhabited; };
  switch (node(set).kind) {
    case Kind::both: return lacks(0) || lacks(1) ? Emptiness::empty : Emptiness::unknown;
    case Kind::without: return lacks(0) ? Emptiness::empty : Emptiness::unknown;
    case Kind::repeat: return verdict(lacks(0));
    case Kind::either:
      for (size_t i = 0; i < operand_count(set); ++i) {
        if (!lacks(i)) return Emptiness::inhabited;
      }
      return Emptiness::empty;
    default: break;
  }
  // A chain of pairs may be far longer than the stack is deep.
  std::vector<Expr> chain;
  bool empty = false;
  while (!empty && node(set).kind == Kind::pair && node(set).emptiness == Emptiness::unknown) {
    chain.push_back(set);
    empty = lacks(0);
    set = operand(set, 1);
  }
  empty = empty || is_empty(set, depth + 1);
  for (const Expr link : chain) nodes_[size_t(link)].emptiness = verdict(empty);
  return verdict(empty);
}

// A best-first search over derivatives, by the shortest length left. So a large maximum count is
// never counted down, and a large minimum is counted down along one path only.
bool ExpressionStore::search_for_match(Expr set, int depth) {
  struct Visit {
    Expr set;
    uint32_t parent;
    int next_byte;
  };
  std::vector<Visit> visits = {{set, 0, 0}};
  Interner seen;
  seen.add({uint32_t(set)});
  using Rank = std::pair<uint32_t, uint32_t>;  // the shortest length, and the visit
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> open;
  open.emplace(node(set).shortest, 0);

  while (!open.empty()) {
    const uint32_t at = open.top().second;
    const Expr from = visits[at].set;
    const int byte = first_set(from).bytes.next_from(visits[at].next_byte);
    if (byte == 256) {
      open.pop();
      continue;
    }
    budget.spend(2);
    visits[at].next_byte = first_set(from).end_of_run(byte);
    const Expr next = derive(from, uint8_t(byte));
    const Emptiness known = judge_by_parts(next, depth + 1);
    if (known == Emptiness::inhabited) {
      for (uint32_t on_path = at; on_path != 0; on_path = visits[on_path].parent) {
        nodes_[size_t(visits[on_path].set)].emptiness = Emptiness::inhabited;
      }
      return true;
    }
    if (known == Emptiness::unknown && seen.add({uint32_t(next)}).is_new) {
      open.emplace(node(next).shortest, uint32_t(visits.size()));
      visits.push_back({next, at, 0});
    }
  }
  for (const Visit& visit : visits) nodes_[size_t(visit.set)].emptiness = Emptiness::empty;
  return false;
}

}  // namespace puna
