#pragma once

#include <deque>
#include <unordered_set>

#include "text/schema/schema.h"
#include "text/schema/solver.h"

namespace puna::schema {

// Writes the grammar rules for terms. arrays.cpp and objects.cpp have those for containers.
class Writer {
 public:
  Writer(Grammar& grammar, SchemaOptions options, Formulas& formulas, Strings& strings,
         Solver& solver, Unenforced& unenforced);

  // The rule for a term's values, or nullopt if it admits none.
  std::optional<Symbol> write(Term term);
  // The strings of a term, without quotes.
  Expr strings(Term term, Spelling spelling);

 private:
  using Members = std::vector<ObjectShape::Member>;
  using Entries = ObjectShape::Entries;

  // The rule for a term. It is filled in later, so a recursive schema needs no recursion here.
  Symbol value(Term term);
  // Adds the shapes to `rule` as alternatives. Returns false if the grammar has grown too large.
  bool fill(Symbol rule, const Shapes& shapes);
  Symbol quoted(Expr strings);
  Spelling spelling() const { return options_.raw_strings ? Spelling::plain : Spelling::json; }

  void add_array(Symbol rule, ArrayShape array);
  void add_plain_array(Symbol rule, const ArrayShape& array);
  bool add_tallied_array(Symbol rule, const ArrayShape& array);
  bool add_unique_array(Symbol rule, const ArrayShape& array);
  std::optional<Shapes> few_scalars(Term term);

  void add_object(Symbol rule, ObjectShape object);
  void name_listed_keys(ObjectShape& object);
  void place_witnesses(Symbol rule, ObjectShape object, std::optional<Entries> last);
  void add_members(Symbol rule, const ObjectShape& object, const std::optional<Entries>& last);
  Symbol other_member(const std::vector<Entries>& groups);

  Symbol text(Expr set);
  Symbol sequence(std::vector<Symbol> parts);
  Symbol repeat(Symbol part, int least, int most);
  void add(Symbol rule, std::vector<Symbol> parts);
  void mark_live(Symbol symbol);

  struct Brackets {
    Symbol open, close, empty;
  };
  struct Pending {
    Symbol rule;
    size_t missing;
  };

  Grammar& grammar_;
  Expressions& expressions_;
  SchemaOptions options_;
  Formulas& formulas_;
  Strings& strings_;
  Solver& solver_;
  Unenforced& unenforced_;
  Symbol comma_, colon_;
  Brackets square_, curly_;
  std::unordered_map<Term, Symbol> values_;
  std::deque<Term> waiting_;
  std::vector<std::pair<NumberShape, Expr>> numbers_;
  std::unordered_map<Term, Expr> keys_;
  size_t witness_cases_ = 0;
  // The symbols that match some text, and for the others, the alternatives that wait for them.
  std::unordered_set<Symbol> live_;
  std::vector<Pending> pending_;
  std::unordered_map<Symbol, std::vector<size_t>> awaited_;
};

}  // namespace puna::schema
