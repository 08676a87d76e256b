// Solves the Boolean keywords. intersections.cpp intersects two shapes of one type.

#include "text/schema/solver.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace puna::schema {
namespace {

using Kind = Formula::Kind;

constexpr int64_t kMaxWork = 6'000'000;
constexpr int64_t kLeastWork = 2000;  // enough for the fallbacks, whatever other schemas have spent
constexpr int kMaxDepth = 200;
// The parser follows all shapes of a value at once, and each complement multiplies them.
constexpr size_t kMaxContainers = 1000;
constexpr size_t kMaxAfterComplement = 200;
constexpr std::string_view kTooManyCases = "its alternatives overlap in too many ways";
constexpr std::string_view kTooManyParts = "it has too many alternatives";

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

Solver::Solver(Formulas& formulas, Strings& strings, Unenforced& unenforced, WorkBudget& budget)
    : formulas_(formulas),
      strings_(strings),
      unenforced_(unenforced),
      budget_(budget),
      max_work_(std::clamp(budget.left_for_schemas(), kLeastWork, kMaxWork)) {}

void Solver::spend(size_t work) {
  work_ += int64_t(work);
  budget_.spend_on_schemas(int64_t(work));
  if (is_spent()) throw TooHard{{}, max_work_ == kMaxWork ? kTooMuchWork : kTooMuchInAll};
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
      if (is_spent()) break;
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
      if (containers > kMaxContainers) throw TooHard{formula.place, kTooManyParts};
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

const std::vector<size_t>* Solver::listed_values(Term term, int depth) {
  constexpr int kMaxHops = 4;  // through $ref and allOf
  spend(1);
  const Formula& formula = formulas_[term];
  if (is_negated(term) || formula.kind != Kind::all || depth > kMaxHops) return nullptr;
  if (!formula.listed.empty()) return &formula.listed;
  for (const Term part : formula.parts) {
    if (const auto* listed = listed_values(part, depth + 1)) return listed;
  }
  return nullptr;
}

// Each alternative loses the values of the others. Two that list their values, and list none in
// common, need not be compared, so a oneOf of consts takes linear time.
Shapes Solver::narrow_by_one(const Shapes& shapes, const Formula& formula) {
  const size_t count = formula.parts.size();
  std::vector<const std::vector<size_t>*> lists;
  std::vector<size_t> unlisted;
  std::unordered_map<size_t, std::vector<size_t>> listers;  // the alternatives, by a value's hash
  for (size_t i = 0; i < count; ++i) {
    if (lists.emplace_back(listed_values(formula.parts[i])) == nullptr) {
      unlisted.push_back(i);
      continue;
    }
    spend(lists[i]->size());
    for (const size_t hash : *lists[i]) listers[hash].push_back(i);
  }
  const auto rivals_of = [&](size_t i) {
    std::vector<size_t> rivals = unlisted;
    if (lists[i] == nullptr) {
      rivals.resize(count);
      std::iota(rivals.begin(), rivals.end(), 0);
    }
    spend(rivals.size() / 8);
    if (lists[i] == nullptr) return rivals;
    for (const size_t hash : *lists[i]) {
      spend(listers[hash].size());
      std::ranges::copy(listers[hash], std::back_inserter(rivals));
    }
    std::ranges::sort(rivals);
    rivals.erase(std::unique(rivals.begin(), rivals.end()), rivals.end());
    return rivals;
  };

  Shapes kept;
  size_t containers = 0;
  for (size_t i = 0; i < count; ++i) {
    const Shapes matching = narrow(shapes, formula.parts[i]);
    if (matching.empty()) continue;
    Shapes alone = matching;
    try {
      // A failure must reach this place, so that the message names the oneOf.
      ++trials_;
      const AtExit restore([&] { --trials_; });
      for (const size_t j : rivals_of(i)) {
        if (j != i) alone = narrow(std::move(alone), !formulas_.unwrapped(formula.parts[j]));
      }
    } catch (const TooHard& limit) {
      if (is_spent()) throw TooHard{formula.place, limit.reason};
      if (!may_relax()) throw TooHard{formula.place, kTooManyCases};
      unenforced_.report(formula.place, kTooManyCases);
      alone = matching;
    }
    containers += count_containers(alone);
    if (containers > kMaxContainers) {
      throw TooHard{formula.place, containers > i + 1 ? kTooManyCases : kTooManyParts};
    }
    append(kept, std::move(alone));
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
