#include "text/grammar/expression_store.h"

namespace puna {
namespace {

constexpr int kMaxDepth = 500;
constexpr size_t kMaxDerivatives = size_t{1} << 21;
constexpr auto kNotDerived = Expr(UINT32_MAX);

uint32_t capped(uint64_t length) { return uint32_t(std::min<uint64_t>(length, kEndless)); }
uint32_t sum(uint32_t a, uint32_t b) { return capped(uint64_t{a} + b); }
uint32_t product(uint32_t a, uint32_t b) { return capped(uint64_t{a} * b); }

}  // namespace

ExpressionStore::ExpressionStore() {
  add_first_set({});
  shapes_.add({uint32_t(Kind::nothing)});
  nodes_.push_back({.kind = Kind::nothing, .emptiness = Emptiness::empty});
  shapes_.add({uint32_t(Kind::empty_text)});
  nodes_.push_back(
      {.kind = Kind::empty_text, .is_nullable = true, .emptiness = Emptiness::inhabited});
  ByteSet all;
  all.words.fill(UINT32_MAX);
  any_bytes_ = repeat(byte_of(all), 0, kEndless);
}

void ExpressionStore::check_depth(int depth) {
  if (depth > kMaxDepth) refuse_grammar(fmt::format("it nests more than {} deep", kMaxDepth));
}

Expr ExpressionStore::byte_of(const ByteSet& set) {
  if (set == ByteSet{}) return Expr::nothing;
  return make(std::array{uint32_t(Kind::byte), add_first_set({set, set.edges()})});
}

Expr ExpressionStore::byte(uint8_t value) {
  if (single_bytes_[value] == Expr::nothing) {
    ByteSet set;
    set.add(value);
    single_bytes_[value] = byte_of(set);
  }
  return single_bytes_[value];
}

Expr ExpressionStore::pair(Expr head, Expr tail) {
  if (head == Expr::nothing || tail == Expr::nothing) return Expr::nothing;
  if (head == Expr::empty_text) return tail;
  if (tail == Expr::empty_text) return head;
  return make(Kind::pair, head, tail);
}

Expr ExpressionStore::either(std::span<const Expr> options) {
  if (options.size() == 1) return options[0];
  std::vector<uint32_t> shape;
  shape.reserve(options.size() + 1);
  shape.push_back(uint32_t(Kind::either));
  for (const Expr option : options) {
    if (option == any_bytes_) return option;
    if (node(option).kind == Kind::either) {
      const Interner::Words inner = shapes_[uint32_t(option)];
      budget.spend(inner.size());
      shape.insert(shape.end(), inner.begin() + 1, inner.end());
    } else if (option != Expr::nothing) {
      shape.push_back(uint32_t(option));
    }
  }
  budget.spend(options.size());
  std::sort(shape.begin() + 1, shape.end());
  shape.erase(std::unique(shape.begin() + 1, shape.end()), shape.end());
  if (shape.size() <= 2) return shape.size() == 1 ? Expr::nothing : Expr(shape[1]);
  return make(shape);
}

Expr ExpressionStore::both(Expr a, Expr b) {
  if (b < a) std::swap(a, b);
  if (a == Expr::nothing || a == b || b == any_bytes_) return a;
  if (a == Expr::empty_text) return node(b).is_nullable ? a : Expr::nothing;
  if (a == any_bytes_) return b;
  if (node(a).shortest > node(b).longest || node(b).shortest > node(a).longest) {
    return Expr::nothing;
  }
  return make(Kind::both, a, b);
}

Expr ExpressionStore::without(Expr kept, Expr removed) {
  if (kept == Expr::nothing || kept == removed || removed == any_bytes_) return Expr::nothing;
  if (kept == Expr::empty_text) return node(removed).is_nullable ? Expr::nothing : kept;
  if (removed == Expr::nothing || node(removed).longest < node(kept).shortest) return kept;
  return make(Kind::without, kept, removed);
}

Expr ExpressionStore::repeat(Expr part, uint32_t least, uint32_t most) {
  if (least > most) return Expr::nothing;
  if (most == 0 || part == Expr::empty_text) return Expr::empty_text;
  if (part == Expr::nothing) return least == 0 ? Expr::empty_text : part;
  if (node(part).is_nullable) least = 0;
  if (most == 1 && (least == 1 || node(part).is_nullable)) return part;
  const bool is_star =
      node(part).kind == Kind::repeat && this->least(part) == 0 && this->most(part) == kEndless;
  if (is_star) return part;
  return make(std::array{uint32_t(Kind::repeat), uint32_t(part), least, most});
}

Expr ExpressionStore::make(Kind kind, Expr a, Expr b) {
  return make(std::array{uint32_t(kind), uint32_t(a), uint32_t(b)});
}

Expr ExpressionStore::make(Interner::Words shape) {
  budget.spend(3);
  const uint32_t id = shapes_.add(shape).id;
  // A refusal may have come between a shape and its node.
  while (nodes_.size() <= id) {
    Node made = describe(Expr(nodes_.size()));
    if (made.is_nullable || made.is_simple) made.emptiness = Emptiness::inhabited;
    nodes_.push_back(made);
  }
  return Expr(id);
}

uint32_t ExpressionStore::add_first_set(const FirstSet& first_set) {
  const auto [id, is_new] = first_set_ids_.add(std::bit_cast<std::array<uint32_t, 16>>(first_set));
  if (is_new) first_sets_.push_back(first_set);
  return id;
}

ExpressionStore::Node ExpressionStore::describe(Expr set) {
  const auto kind = Kind(shapes_[uint32_t(set)][0]);
  if (kind == Kind::either) return describe_either(set);
  if (kind == Kind::byte) {
    const uint32_t bytes = shapes_[uint32_t(set)][1];
    return {.kind = kind, .first_set = bytes, .shortest = 1, .longest = 1, .longest_finish = 1};
  }
  const Node& a = node(operand(set, 0));
  Node made = a;
  made.kind = kind;
  made.emptiness = Emptiness::unknown;
  if (kind == Kind::repeat) {
    made.is_nullable = least(set) == 0;
    made.shortest = product(a.shortest, least(set));
    made.longest = product(a.longest, most(set));
    made.longest_finish = sum(a.longest_finish, made.shortest);
    made.largest_count = std::max(a.largest_count, most(set) == kEndless ? least(set) : most(set));
    return made;
  }
  const Node& b = node(operand(set, 1));
  made.largest_count = std::max(a.largest_count, b.largest_count);
  made.is_simple = kind == Kind::pair && a.is_simple && b.is_simple;
  made.is_nullable = a.is_nullable && (kind == Kind::without ? !b.is_nullable : b.is_nullable);
  FirstSet joined = first_sets_[a.first_set];
  if (kind == Kind::pair) {
    made.shortest = sum(a.shortest, b.shortest);
    made.longest = sum(a.longest, b.longest);
    made.longest_finish = std::max(sum(a.longest_finish, b.shortest), b.longest_finish);
    if (!a.is_nullable) return made;
    joined.bytes |= first_sets_[b.first_set].bytes;
  } else if (kind == Kind::both) {
    made.shortest = std::max(a.shortest, b.shortest);
    made.longest = std::min(a.longest, b.longest);
    joined.bytes &= first_sets_[b.first_set].bytes;
  } else if (a.is_simple && a.longest > b.longest) {
    made.emptiness = Emptiness::inhabited;
  }
  joined.cuts |= first_sets_[b.first_set].cuts;
  made.first_set = add_first_set(joined);
  return made;
}

ExpressionStore::Node ExpressionStore::describe_either(Expr set) {
  Node made = {.kind = Kind::either, .shortest = kEndless};
  FirstSet joined;
  for (size_t i = 0; i < operand_count(set); ++i) {
    const Node& option = node(operand(set, i));
    made.is_nullable |= option.is_nullable;
    made.is_simple &= option.is_simple;
    made.shortest = std::min(made.shortest, option.shortest);
    made.longest = std::max(made.longest, option.longest);
    made.longest_finish = std::max(made.longest_finish, option.longest_finish);
    made.largest_count = std::max(made.largest_count, option.largest_count);
    joined |= first_sets_[option.first_set];
  }
  made.first_set = add_first_set(joined);
  return made;
}

Expr ExpressionStore::derive(Expr set, uint8_t byte, int depth) {
  if (!first_set(set).bytes.has(byte)) return Expr::nothing;
  if (node(set).kind == Kind::byte) return Expr::empty_text;
  if (node(set).kind == Kind::pair && node(operand(set, 0)).kind == Kind::byte) {
    return operand(set, 1);
  }
  check_depth(depth);
  budget.spend(2);
  if (depth == 0 && derivatives_.size() > kMaxDerivatives) {
    derivative_keys_.clear();
    derivatives_.clear();
  }
  const auto [id, is_new] =
      derivative_keys_.add({uint32_t(set), uint32_t(first_set(set).cuts.last_to(byte))});
  if (is_new) derivatives_.push_back(kNotDerived);
  if (derivatives_[id] == kNotDerived) {
    const Expr derivative = derive_anew(set, byte, depth + 1);
    derivatives_[id] = derivative;
  }
  return derivatives_[id];
}

Expr ExpressionStore::derive_anew(Expr set, uint8_t byte, int depth) {
  const Kind kind = node(set).kind;
  const auto derived = [&](size_t index) { return derive(operand(set, index), byte, depth); };
  if (kind == Kind::repeat) {
    const Expr rest = repeat(operand(set, 0), std::max(least(set), 1u) - 1,
                             most(set) == kEndless ? kEndless : most(set) - 1);
    return pair(derived(0), rest);
  }
  if (kind == Kind::both || kind == Kind::without) {
    const Expr a = derived(0);
    return kind == Kind::both ? both(a, derived(1)) : without(a, derived(1));
  }
  if (kind == Kind::pair && !node(operand(set, 0)).is_nullable) {
    return pair(derived(0), operand(set, 1));
  }
  std::vector<Expr> options;
  const auto add = [&](Expr option) {
    if (option != Expr::nothing) options.push_back(option);
  };
  if (kind == Kind::either) {
    budget.spend(operand_count(set) / 4);
    for (size_t i = 0; i < operand_count(set); ++i) add(derived(i));
    return either(options);
  }
  // A sequence is a chain of pairs, and may be far longer than the stack is deep.
  for (; node(set).kind == Kind::pair && node(operand(set, 0)).is_nullable; set = operand(set, 1)) {
    budget.spend(1);
    add(pair(derived(0), operand(set, 1)));
  }
  add(derive(set, byte, depth));
  return either(options);
}

}  // namespace puna
