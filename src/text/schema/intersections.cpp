// Intersects two shapes of one type. Each `intersect` returns nullopt if the result is surely
// empty.

#include <algorithm>

#include "text/schema/numbers.h"
#include "text/schema/solver.h"

namespace puna::schema {
namespace {

constexpr size_t kMaxKeyGroups = 64;

template <class Item>
void add_missing(std::vector<Item>& items, const std::vector<Item>& more) {
  for (const Item& item : more) {
    if (std::ranges::find(items, item) == items.end()) items.push_back(item);
  }
}

}  // namespace

Term Solver::both(Term a, Term b) {
  spend(formulas_[a].kind == Formula::Kind::merged ? 4 * formulas_[a].parts.size() : 1);
  return formulas_.both(a, b);
}

// Whether a merged or negated term is surely empty. A schema as written seldom is, and checking it
// would solve all that lies below it.
bool Solver::clashes(Term term) {
  term = formulas_.unwrapped(term);
  const bool is_derived = is_negated(term) || formulas_[term].kind == Formula::Kind::merged;
  return is_derived && is_surely_empty(term);
}

std::optional<Constant> Solver::intersect(Constant a, const Constant& b) {
  return a == b ? std::optional(a) : std::nullopt;
}

std::optional<NumberShape> Solver::intersect(NumberShape a, const NumberShape& b) {
  a = intersection(std::move(a), b);
  if (schema::is_surely_empty(a)) return {};
  return a;
}

std::optional<StringShape> Solver::intersect(StringShape a, const StringShape& b) {
  a.length = intersection(a.length, b.length);
  if (a.choices == nullptr) {
    a.choices = b.choices;
  } else if (b.choices != nullptr && b.choices != a.choices) {
    Names shared;
    spend(a.choices->size() + b.choices->size());
    std::ranges::set_intersection(*a.choices, *b.choices, std::back_inserter(shared));
    if (shared.empty()) return {};
    if (shared.size() < a.choices->size()) a.choices = formulas_.keep(std::move(shared));
  }
  add_missing(a.excluded, b.excluded);
  if (a.choices != nullptr) {
    spend(a.choices->size() * (1 + a.excluded.size() + a.matches.size()));
    // Most exclusions miss, and a shape that stays as it was makes no new cases.
    std::erase_if(a.excluded, [&](const Names* names) {
      return std::ranges::none_of(*a.choices, [&](std::string_view name) {
        return std::ranges::binary_search(*names, name);
      });
    });
  }
  add_missing(a.matches, b.matches);
  if (strings_.is_surely_empty(a)) return {};
  return a;
}

std::optional<ArrayShape> Solver::intersect(ArrayShape a, const ArrayShape& b) {
  a.size = intersection(a.size, b.size);
  a.prefix.resize(std::max(a.prefix.size(), b.prefix.size()), a.rest);
  for (size_t i = 0; i < a.prefix.size(); ++i) a.prefix[i] = both(a.prefix[i], b.item(i));
  a.rest = both(a.rest, b.rest);
  for (size_t i = 0; i <= a.prefix.size() && int(i) < a.size.most; ++i) {
    const bool is_needed = int(i) < a.size.least;
    if (is_needed ? clashes(a.item(i)) : a.item(i) == Term::nothing) a.size.most = int(i);
  }
  add_missing(a.tallies, b.tallies);
  if (a.unique.empty()) a.unique = b.unique;
  if (a.repeating.empty()) a.repeating = b.repeating;
  if (a.size.is_empty() || (!a.unique.empty() && !a.repeating.empty())) return {};
  for (const auto& tally : a.tallies) {
    if (tally.count.is_empty()) return {};
    bool is_possible = tally.count.least == 0;
    for (size_t i = size_t(tally.from); !is_possible; ++i) {
      is_possible = !clashes(both(a.item(i), tally.value));
      if (!is_possible && i >= a.prefix.size()) return {};
    }
  }
  return a;
}

Term Solver::obeying(const ObjectShape& object, std::string_view name, Term value) {
  if (object.keys != Term::anything && !has_string(object.keys, name, true)) return Term::nothing;
  for (const auto& rule : object.rules) {
    if (has_string(rule.keys, name, false)) value = both(value, rule.value);
  }
  return value;
}

std::optional<ObjectShape> Solver::intersect(ObjectShape a, const ObjectShape& b) {
  std::unordered_map<std::string_view, const ObjectShape::Member*> unmet;
  for (const auto& member : b.members) unmet[member.name] = &member;
  // A member takes its place in the order when it is first declared.
  std::vector<ObjectShape::Member> members;
  std::unordered_map<std::string_view, ObjectShape::Member> moved;
  for (auto member : a.members) {
    member.value = obeying(b, member.name, member.value);
    if (const auto other = unmet.extract(member.name)) {
      member.value = both(member.value, other.mapped()->value);
      member.is_required |= other.mapped()->is_required;
      if (!member.is_declared && other.mapped()->is_declared) {
        member.is_declared = true;
        moved[member.name] = member;
        continue;
      }
    }
    members.push_back(member);
  }
  for (auto member : b.members) {
    if (unmet.contains(member.name)) {
      member.value = obeying(a, member.name, member.value);
      members.push_back(member);
    } else if (const auto found = moved.find(member.name); found != moved.end()) {
      members.push_back(found->second);
    }
  }
  a.members = std::move(members);
  a.keys = both(a.keys, b.keys);
  add_missing(a.rules, b.rules);
  add_missing(a.witnesses, b.witnesses);
  if (b.size.least > a.size.least || a.place.empty()) a.place = b.place;
  a.size = intersection(a.size, b.size);

  int required = 0;
  for (const auto& member : a.members) {
    if (member.is_required && clashes(member.value)) return {};
    required += member.is_required ? 1 : 0;
  }
  if (a.size.is_empty() || required > a.size.most) return {};
  for (const auto& witness : a.witnesses) {
    if (!can_witness(a, witness)) return {};
  }
  return a;
}

bool Solver::can_witness(const ObjectShape& object, const ObjectShape::Entries& witness) {
  const auto by_member = [&](const ObjectShape::Member& member) {
    return has_string(witness.keys, member.name, false) &&
           !clashes(both(member.value, witness.value));
  };
  const auto by_other = [&](const ObjectShape::Entries& entries) {
    return !is_surely_empty(both(entries.keys, witness.keys)) &&
           !clashes(both(entries.value, witness.value));
  };
  return std::ranges::any_of(object.members, by_member) ||
         std::ranges::any_of(other_entries(object), by_other);
}

std::vector<ObjectShape::Entries> Solver::other_entries(const ObjectShape& object) {
  Names names;
  for (const auto& member : object.members) names.push_back(member.name);
  spend(names.size());
  const Term unnamed = !formulas_.one_of_names(std::move(names));
  const Term keys = both(both(formulas_.any_string(), object.keys), unnamed);
  if (is_surely_empty(keys)) return {};
  std::vector<ObjectShape::Entries> groups{{keys, Term::anything}};
  for (const auto& rule : object.rules) {
    if (formulas_.unwrapped(rule.value) == Term::anything) continue;
    std::vector<ObjectShape::Entries> split;
    for (const auto& group : groups) {
      const Term inside = both(group.keys, rule.keys);
      const Term outside = both(group.keys, !rule.keys);
      const Term value = both(group.value, rule.value);
      if (is_surely_empty(inside)) {
        split.push_back(group);
      } else if (is_surely_empty(outside)) {
        if (value != Term::nothing) split.push_back({group.keys, value});
      } else {
        if (value != Term::nothing) split.push_back({inside, value});
        split.push_back({outside, group.value});
      }
    }
    if (split.size() > kMaxKeyGroups) throw TooHard{rule.place, "too many patterns overlap"};
    groups = std::move(split);
  }
  return groups;
}

}  // namespace puna::schema
