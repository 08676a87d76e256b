#include "text/schema/formulas.h"

#include <algorithm>

namespace puna::schema {

Term Formulas::add(Formula formula) {
  formulas_.push_back(std::move(formula));
  return Term(2 * (formulas_.size() - 1));
}

Term Formulas::unwrapped(Term term) {
  constexpr int kMaxHops = 16;  // references may run in a circle
  for (int hop = 0; hop < kMaxHops; ++hop) {
    const Formula& formula = (*this)[term];
    if (formula.kind != Formula::Kind::all || formula.parts.size() > 1) break;
    const Term inner = formula.parts.empty() ? Term::anything : formula.parts[0];
    term = is_negated(term) ? !inner : inner;
    if (formula.parts.empty()) break;
  }
  return term;
}

Term Formulas::both(Term a, Term b) {
  a = unwrapped(a);
  b = unwrapped(b);
  if (a == Term::nothing || b == Term::anything) return a;
  if (b == Term::nothing || a == Term::anything) return b;
  // The order is kept, as it is the order of properties.
  std::vector<Term> parts;
  for (const Term side : {a, b}) {
    const bool is_merged = (*this)[side].kind == Formula::Kind::merged && !is_negated(side);
    for (const Term part : is_merged ? (*this)[side].parts : std::vector{side}) {
      if (std::ranges::find(parts, part) == parts.end()) parts.push_back(part);
    }
  }
  if (parts.size() == 1) return parts[0];
  const auto [found, is_new] = merged_.try_emplace(parts);
  if (is_new) found->second = add({Formula::Kind::merged, std::move(parts), {}, (*this)[a].place});
  return found->second;
}

Term Formulas::one_of_names(Names names) {
  if (names.empty()) return Term::nothing;
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const auto [found, is_new] = name_sets_.try_emplace(std::move(names));
  if (is_new) {
    found->second = add({Formula::Kind::shape, {}, StringShape{.choices = &found->first}});
  }
  return found->second;
}

Term Formulas::fallback(Term term) {
  const Formula& formula = (*this)[term];
  const bool is_object = formula.kind == Formula::Kind::merged && formula.parts[0] == any_object_;
  return is_object ? any_object_ : Term::anything;
}

const Names* Formulas::keep(Names names) { return &names_.emplace_back(std::move(names)); }

}  // namespace puna::schema
