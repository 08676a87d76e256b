#pragma once

#include "text/grammar/byte_set.h"
#include "text/grammar/expressions.h"
#include "text/grammar/interner.h"

namespace puna {

inline constexpr uint32_t kEndless = UINT32_MAX;  // as a count or a length: no limit

// Hash-conses regular expressions in a normal form, and caches their derivatives (Brzozowski,
// 1964). Taking derivatives builds a DFA lazily.
class ExpressionStore {
 public:
  enum class Kind : uint8_t { nothing, empty_text, byte, pair, either, both, without, repeat };
  enum class Emptiness : uint8_t { unknown, empty, inhabited };

  struct Node {
    Kind kind;
    bool is_nullable = false;  // it matches the empty text
    // With no `both` or `without` inside, the lengths below are exact. Otherwise they are bounds.
    bool is_simple = true;
    Emptiness emptiness = Emptiness::unknown;
    uint32_t first_set = 0;
    uint32_t shortest = 0;
    uint32_t longest = 0;
    // If `is_simple`: any prefix of a match can be completed within this many bytes.
    uint32_t longest_finish = 0;
    uint32_t largest_count = 0;  // of any repeat inside
  };

  ExpressionStore();

  Expr byte_of(const ByteSet& set);
  Expr byte(uint8_t value);
  Expr pair(Expr head, Expr tail);
  Expr either(std::span<const Expr> options);
  Expr both(Expr a, Expr b);
  Expr without(Expr kept, Expr removed);
  Expr repeat(Expr part, uint32_t least, uint32_t most);
  Expr any_bytes() const { return any_bytes_; }
  // About the memory that it takes.
  size_t bytes() const {
    return shapes_.bytes() + derivative_keys_.bytes() + std::span(nodes_).size_bytes() +
           std::span(first_sets_).size_bytes();
  }

  // The derivative: what may follow once `byte` has been read.
  Expr derive(Expr set, uint8_t byte) { return derive(set, byte, 0); }
  bool is_empty(Expr set) { return is_empty(set, 0); }

  // These references last until the next expression is made.
  const Node& node(Expr set) const { return nodes_[size_t(set)]; }
  const FirstSet& first_set(Expr set) const { return first_sets_[node(set).first_set]; }

  size_t operand_count(Expr set) const { return shapes_[uint32_t(set)].size() - 1; }
  Expr operand(Expr set, size_t index) const { return Expr(shapes_[uint32_t(set)][index + 1]); }
  uint32_t least(Expr repeat) const { return shapes_[uint32_t(repeat)][2]; }
  uint32_t most(Expr repeat) const { return shapes_[uint32_t(repeat)][3]; }

  WorkBudget budget;

 private:
  static void check_depth(int depth);

  Expr make(Interner::Words shape);
  Expr make(Kind kind, Expr a, Expr b);
  Node describe(Expr set);
  Node describe_either(Expr set);
  uint32_t add_first_set(const FirstSet& first_set);

  Expr derive(Expr set, uint8_t byte, int depth);
  Expr derive_anew(Expr set, uint8_t byte, int depth);

  bool is_empty(Expr set, int depth);
  Emptiness judge_by_parts(Expr set, int depth);
  bool search_for_match(Expr set, int depth);

  Interner shapes_;  // a kind, then its operands
  std::vector<Node> nodes_;
  Interner first_set_ids_;
  std::vector<FirstSet> first_sets_;
  Interner derivative_keys_;
  std::vector<Expr> derivatives_;
  std::array<Expr, 256> single_bytes_ = {};
  Expr any_bytes_ = {};
};

}  // namespace puna
