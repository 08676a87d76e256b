#pragma once

#include <deque>
#include <map>

#include "text/schema/shapes.h"

namespace puna::schema {

struct Formula {
  enum class Kind {
    all,
    any,
    one,
    merged,    // as `all`, for terms that meet at one value
    shape,     // the values of `shape`
    keyword,   // those, and all values of other types
    left_out,  // a relaxed keyword: it admits every value, and so does its complement
  };

  Kind kind = Kind::all;
  std::vector<Term> parts = {};
  Shape shape = {};
  std::string_view place = {};
};

// A schema as Boolean formulas over shapes. They refer to each other by terms, and so may recurse.
class Formulas {
 public:
  Formulas() {
    add({});
    any_string_ = add({Formula::Kind::shape, {}, StringShape{}});
    any_object_ = add({Formula::Kind::shape, {}, ObjectShape{}});
  }

  Term add(Formula formula);
  Formula& operator[](Term term) { return formulas_[uint32_t(term) / 2]; }
  size_t size() const { return formulas_.size(); }

  // The same set, past any formulas that only wrap another, as a $ref does.
  Term unwrapped(Term term);
  // The same parts give the same term, so that merging recursive schemas comes to an end.
  Term both(Term a, Term b);
  Term one_of_names(Names names);
  Term any_string() const { return any_string_; }
  Term any_object() const { return any_object_; }
  // What stands in for a term that is given up. An object that was asked for stays one.
  Term stand_in(Term term);

  // These live as long as the formulas.
  const Names* keep(Names names);
  std::string_view keep(std::string text) { return texts_.emplace_back(std::move(text)); }

 private:
  std::deque<Formula> formulas_;
  std::map<std::vector<Term>, Term> merged_;
  std::map<Names, Term> name_sets_;
  std::deque<Names> names_;
  std::deque<std::string> texts_;
  Term any_string_;
  Term any_object_;
};

inline bool is_negated(Term term) { return uint32_t(term) % 2 == 1; }

}  // namespace puna::schema
