#pragma once

#include <optional>
#include <unordered_map>

#include "text/grammar/budget.h"
#include "text/schema/formulas.h"
#include "text/schema/strings.h"
#include "text/schema/unenforced.h"

namespace puna::schema {

// Turns a term into a union of shapes, one level deep: the items and members of those are terms.
class Solver {
 public:
  Solver(Formulas& formulas, Strings& strings, Unenforced& unenforced, WorkBudget& budget);

  const Shapes& shapes(Term term);
  // Returns false if it cannot tell.
  bool is_surely_empty(Term term);
  // `is_sure` is as for Strings::has.
  bool has_string(Term term, std::string_view text, bool is_sure);

  // The undeclared keys, in groups whose values obey the same rules.
  std::vector<ObjectShape::Entries> other_entries(const ObjectShape& object);
  // The objects that fit both shapes, or nullopt if there is surely none.
  std::optional<ObjectShape> intersect(ObjectShape a, const ObjectShape& b);

  // Thrown past a limit, by any function but `shapes`.
  struct TooHard {
    std::string_view place;
    std::string_view reason;
  };

 private:
  const Shapes& solve(Term term);
  // Intersects `shapes` with `term`.
  Shapes narrow(Shapes shapes, Term term);
  Shapes narrow_by_all(Shapes shapes, const Formula& formula, bool negates);
  Shapes narrow_by_any(const Shapes& shapes, const Formula& formula, bool negates);
  Shapes narrow_by_one(const Shapes& shapes, const Formula& formula);
  Shapes narrow_by_not_one(const Shapes& shapes, const Formula& formula);
  Shapes narrow_by_shape(Shapes shapes, const Formula& formula, bool negates);
  Shapes subtract(const Shapes& shapes, Term term);
  // The hashes of the only values that a term may have, or null if it does not list them.
  const std::vector<size_t>* listed_values(Term term, int depth = 0);
  bool is_apart(const Shape& shape, Term term);

  std::optional<Constant> intersect(Constant a, const Constant& b);
  std::optional<NumberShape> intersect(NumberShape a, const NumberShape& b);
  std::optional<StringShape> intersect(StringShape a, const StringShape& b);
  std::optional<ArrayShape> intersect(ArrayShape a, const ArrayShape& b);
  Term obeying(const ObjectShape& object, std::string_view name, Term value);
  bool can_witness(const ObjectShape& object, const ObjectShape::Entries& witness);
  bool clashes(Term term);
  Term both(Term a, Term b);

  void spend(size_t work);
  bool is_spent() const { return work_ > max_work_; }
  bool may_relax() const { return unenforced_.relaxes() && trials_ == 0; }

  Formulas& formulas_;
  Strings& strings_;
  Unenforced& unenforced_;
  WorkBudget& budget_;
  std::unordered_map<Term, Shapes> solved_;
  std::unordered_map<Term, bool> is_empty_;
  std::vector<Term> open_;  // the terms that are being applied to the present value
  int depth_ = 0;
  int trials_ = 0;  // depth of emptiness checks, in which TooHard only means "cannot tell"
  int64_t work_ = 0;
  int64_t max_work_;
};

}  // namespace puna::schema
