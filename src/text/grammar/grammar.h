#pragma once

#include <unordered_map>

#include "base/token.h"
#include "text/grammar/expressions.h"

namespace puna {

class WorkBudget;

enum class Symbol : uint32_t {};

struct TokenSet {
  CodeRanges ids;
  // Any token of text that is not among the ids.
  bool is_negated = false;
};

// A context-free grammar, which may be ambiguous or recursive in any way. Its terminals are regular
// expressions over bytes, and single tokens. A text matches if any way of cutting it does: there is
// no longest-match rule.
class Grammar {
 public:
  Symbol text(Expr set);
  Symbol text(std::string_view bytes);
  // One token, by its id. Only these terminals can match a control token.
  Symbol token(Token id);
  // Any one token of `set`. An end token never matches, since no text comes after it.
  Symbol tokens(TokenSet set);
  // From now on these tokens match as tokens only, and never as the bytes that they spell.
  void reserve_tokens(const CodeRanges& ids);

  // A new nonterminal, which matches nothing until it has an alternative.
  Symbol new_rule();
  void add_alternative(Symbol rule, std::vector<Symbol> parts);

  Symbol sequence(std::vector<Symbol> parts);
  Symbol either(const std::vector<Symbol>& options);
  // Its size grows with the logarithm of the counts.
  Symbol repeat(Symbol part, int least, int most = kUnbounded);

  WorkBudget& budget();

  Expressions expressions;
  Symbol start = {};

 private:
  friend class Earley;

  struct Definition {
    enum Kind { rule, of_bytes, of_tokens } kind = rule;
    Expr bytes = Expr::nothing;
    TokenSet token_set = {};
    std::vector<std::vector<Symbol>> alternatives = {};
  };

  Symbol define(Definition definition);

  // Symbol 0 matches nothing, and is the start symbol until another is set.
  std::vector<Definition> definitions_ = {Definition{}};
  std::unordered_map<Expr, Symbol> texts_;
  CodeRanges reserved_;
};

}  // namespace puna
