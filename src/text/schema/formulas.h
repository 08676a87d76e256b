#pragma once

#include <deque>
#include <map>

#include "text/schema/shapes.h"

namespace puna::schema {

// One node of a schema's Boolean formula. `all`, `any` and `one` are allOf, anyOf and oneOf.
struct Formula {
  enum class Kind {
    all,
    any,
    one,
    merged,    // like `all`, but made by Formulas::both
    shape,     // the values of `shape`
    keyword,   // the values of `shape`, and all values of other types
    left_out,  // a relaxed keyword: it admits every value, and so does its complement
  };

  Kind kind = Kind::all;
  std::vector<Term> parts = {};
  Shape shape = {};
  std::string_view place = {};
  // For a schema with a const or an enum: a hash of each value that it lists.
  std::vector<size_t> listed = {};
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

  // Skips formulas that only wrap another, as a $ref does.
  Term unwrapped(Term term);
  // The intersection. Equal parts give the same term, so merging recursive schemas terminates.
  Term both(Term a, Term b);
  Term one_of_names(Names names);
  Term any_string() const { return any_string_; }
  Term any_object() const { return any_object_; }
  // What replaces a term that is too hard: any value, or any object if an object was asked for.
  Term fallback(Term term);

  // Stores a value for as long as the formulas live, so that shapes can point to it.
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
