// Solves the Boolean keywords. intersections.cpp intersects two shapes of one type.

#include "text/schema/solver.h"

#include <algorithm>
#include <utility>

namespace puna::schema {
namespace {

using Kind = Formula::Kind;

constexpr size_t kMaxWork = 6'000'000;
constexpr int kMaxDepth = 200;
// The parser follows all shapes of a value at once, and each complement multiplies them.
constexpr size_t kMaxContainers = 1000;
constexpr size_t kMaxAfterComplement = 200;
constexpr std::string_view kTooManyCases = "its alternatives overlap in too many ways";

template <class Undo>
class AtExit {
 public:
  explicit AtExit(Undo undo) : undo_(undo) {}
  AtExit(const AtExit&) = delete;
  ~AtExit() { undo_(); }

 private:
  Undo undo_;
};

size_t weight(const Shape& shape) {
  if (const auto* object = std::get_if<ObjectShape>(&shape)) {
    return 4 + object->members.size() + object->rules.size() + object->witnesses.size();
  }
  if (const auto* array = std::get_if<ArrayShape>(&shape)) {
    return 2 + array->prefix.size() + array->tallies.size();
  }
  if (const auto* string = std::get_if<StringShape>(&shape)) {
    return 1 + string->excluded.size() + string->matches.size();
  }
  const auto* number = std::get_if<NumberShape>(&shape);
  return number == nullptr ? 1 : 1 + number->steps.size() * number->steps.size();
}

size_t count_containers(const Shapes& shapes) {
  return size_t(std::ranges::count_if(shapes, [](const Shape& shape) {
    return std::holds_alternative<ObjectShape>(shape) || std::holds_alternative<ArrayShape>(shape);
  }));
}

void append(Shapes& shapes, Shapes more) { std::ranges::move(more, std::back_inserter(shapes)); }

}  // namespace

void Solver::spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWork) throw TooHard{{}, "the schema takes too much work to compile"};
}

const Shapes& Solver::solve(Term term) {
  term = formulas_.unwrapped(term);
  const auto found = solved_.find(term);
  if (found != solved_.end()) return found->second;
  std::vector<Term> outer = std::exchange(open_, {});
  const AtExit restore([&] { open_ = std::move(outer); });
  Shapes shapes = narrow(all_values(), term);
  return solved_.try_emplace(term, std::move(shapes)).first->second;
}

const Shapes& Solver::shapes(Term term) {
  try {
    return solve(term);
  } catch (const TooHard& limit) {
    unenforced_.report(limit.place, limit.reason);
    return solve(formulas_.fallback(term));
  }
}

bool Solver::is_surely_empty(Term term) {
  term = formulas_.unwrapped(term);
  if (term == Term::nothing || term == Term::anything) return term == Term::nothing;
  // A term that comes up again within its own answer finds "cannot tell".
  const auto [found, is_new] = is_empty_.try_emplace(term, false);
  if (!is_new) return found->second;
  ++trials_;
  const AtExit restore([&] { --trials_; });
  try {
    const bool is_empty = solve(term).empty();
    return is_empty_[term] = is_empty;
  } catch (const TooHard&) {
    return false;
  }
}

bool Solver::has_string(Term term, std::string_view text, bool is_sure) {
  return std::ranges::any_of(solve(term), [&](const Shape& shape) {
    const auto* string = std::get_if<StringShape>(&shape);
    spend(1);
    return string != nullptr && strings_.has(*string, text, is_sure);
  });
}

Shapes Solver::narrow(Shapes shapes, Term term) {
  if (shapes.empty()) return shapes;
  for (const Shape& shape : shapes) spend(weight(shape));
  const Formula& formula = formulas_[term];
  const bool negates = is_negated(term);
  if (formula.kind == Kind::left_out) return shapes;
  if (std::ranges::find(open_, term) != open_.end()) {
    throw TooHard{formula.place, "a $ref leads back here with no item or property between"};
  }
  if (depth_ == kMaxDepth) throw TooHard{formula.place, "its subschemas nest too deeply"};
  ++depth_;
  open_.push_back(term);
  const AtExit restore([&] {
    --depth_;
    open_.pop_back();
  });
  switch (formula.kind) {
    case Kind::shape:
    case Kind::keyword: return narrow_by_shape(std::move(shapes), formula, negates);
    case Kind::one:
      return negates ? narrow_by_not_one(shapes, formula) : narrow_by_one(shapes, formula);
    default:
      if ((formula.kind == Kind::any) == negates) {
        return narrow_by_all(std::move(shapes), formula, negates);
      }
      return negates ? subtract(shapes, !term) : narrow_by_any(shapes, formula, false);
  }
}

Shapes Solver::narrow_by_all(Shapes shapes, const Formula& formula, bool negates) {
  for (const Term written : formula.parts) {
    const Term part = negates ? !written : written;
    if (!may_relax()) {
      shapes = narrow(std::move(shapes), part);
      continue;
    }
    try {
      shapes = narrow(shapes, part);
    } catch (const TooHard& limit) {
      unenforced_.report(limit.place, limit.reason);
      if (work_ > kMaxWork) break;
    }
  }
  return shapes;
}

Shapes Solver::narrow_by_any(const Shapes& shapes, const Formula& formula, bool negates) {
  Shapes kept;
  size_t containers = 0;
  for (const Shape& shape : shapes) {
    Shapes pieces;
    for (const Term part : formula.parts) {
      Shapes more = narrow({shape}, negates ? !part : part);
      if (more.size() == 1 && more[0] == shape) {
        pieces = std::move(more);
        break;
      }
      containers += count_containers(more);
      if (containers > kMaxContainers) throw TooHard{formula.place, "it has too many alternatives"};
      append(pieces, std::move(more));
    }
    append(kept, std::move(pieces));
  }
  return kept;
}

bool Solver::is_apart(const Shape& shape, Term term) {
  ++trials_;
  const AtExit restore([&] { --trials_; });
  try {
    return narrow({shape}, term).empty();
  } catch (const TooHard&) {
    return false;
  }
}

// A shape that shares nothing with the term stays whole, which is the usual case in a oneOf.
Shapes Solver::subtract(const Shapes& shapes, Term term) {
  const Formula& formula = formulas_[term];
  Shapes kept;
  for (const Shape& shape : shapes) {
    if (formula.parts.size() > 1 && is_apart(shape, term)) {
      kept.push_back(shape);
    } else {
      append(kept, narrow_by_any({shape}, formula, true));
    }
  }
  if (count_containers(kept) > std::max(kMaxAfterComplement, shapes.size())) {
    throw TooHard{formula.place, "there are too many ways not to match it"};
  }
  return kept;
}

Shapes Solver::narrow_by_one(const Shapes& shapes, const Formula& formula) {
  const size_t count = formula.parts.size();
  Shapes kept;
  for (size_t i = 0; i < count; ++i) {
    const Shapes matching = narrow(shapes, formula.parts[i]);
    try {
      // A failure must reach this place, so that the message names the oneOf.
      ++trials_;
      const AtExit restore([&] { --trials_; });
      Shapes alone = matching;
      for (size_t j = 0; j < count && !alone.empty(); ++j) {
        if (j != i) alone = narrow(std::move(alone), !formulas_.unwrapped(formula.parts[j]));
      }
      append(kept, std::move(alone));
    } catch (const TooHard&) {
      if (!may_relax()) throw TooHard{formula.place, kTooManyCases};
      unenforced_.report(formula.place, kTooManyCases);
      append(kept, matching);
    }
    if (count_containers(kept) > kMaxContainers) throw TooHard{formula.place, kTooManyCases};
  }
  return kept;
}

// The complement of a oneOf: none of the parts holds, or at least two do.
Shapes Solver::narrow_by_not_one(const Shapes& shapes, const Formula& formula) {
  Shapes kept = narrow_by_all(shapes, formula, true);
  for (size_t i = 0; i < formula.parts.size(); ++i) {
    const Shapes matching = narrow(shapes, formula.parts[i]);
    for (size_t j = 0; j < i && !matching.empty(); ++j) {
      append(kept, narrow(matching, formula.parts[j]));
    }
    if (count_containers(kept) > kMaxContainers) throw TooHard{formula.place, kTooManyCases};
  }
  return kept;
}

Shapes Solver::narrow_by_shape(Shapes shapes, const Formula& formula, bool negates) {
  Shapes kept;
  std::optional<Shapes> others;
  const auto keep_intersection = [&](Shape shape, const Shape& limit) {
    spend(weight(shape) + weight(limit));
    std::visit(
        [&]<class Type>(Type& held) {
          if (auto met = intersect(std::move(held), std::get<Type>(limit))) {
            kept.emplace_back(std::move(*met));
          }
        },
        shape);
  };
  for (Shape& shape : shapes) {
    if (shape.index() != formula.shape.index()) {
      if ((formula.kind == Kind::keyword) != negates) kept.push_back(std::move(shape));
    } else if (!negates) {
      keep_intersection(std::move(shape), formula.shape);
    } else {
      if (!others) others = complement(formula.shape);
      const size_t start = kept.size();
      for (const Shape& other : *others) {
        keep_intersection(shape, other);
        if (kept.size() > start && kept.back() == shape) {
          kept.erase(kept.begin() + ptrdiff_t(start), kept.end() - 1);
          break;
        }
      }
    }
  }
  return kept;
}

}  // namespace puna::schema
