#include "text/grammar/grammar.h"

#include "text/grammar/code_ranges.h"
#include "text/grammar/expression_store.h"

namespace puna {

WorkBudget& Grammar::budget() { return expressions.store().budget; }

Symbol Grammar::define(Definition definition) {
  budget().spend(8 + definition.token_set.ids.size());
  definitions_.push_back(std::move(definition));
  return Symbol(definitions_.size() - 1);
}

Symbol Grammar::text(Expr set) {
  if (!texts_.contains(set))
    texts_.emplace(set, define({.kind = Definition::of_bytes, .bytes = set}));
  return texts_.at(set);
}

Symbol Grammar::text(std::string_view bytes) { return text(expressions.bytes(bytes)); }

Symbol Grammar::token(Token id) { return tokens({.ids = {{id, id}}}); }

Symbol Grammar::tokens(TokenSet set) {
  return define({.kind = Definition::of_tokens, .token_set = std::move(set)});
}

void Grammar::reserve_tokens(const CodeRanges& ids) { reserved_ = union_of(reserved_, ids); }

Symbol Grammar::new_rule() { return define({}); }

void Grammar::add_alternative(Symbol rule, std::vector<Symbol> parts) {
  Definition& definition = definitions_.at(size_t(rule));
  PUNA_ASSERT(rule != Symbol{} && definition.kind == Definition::rule);
  budget().spend(2 + parts.size());
  // Drop empty terminals, which would keep the part before them from being a tail call.
  std::erase_if(
      parts, [&](Symbol part) { return definitions_.at(size_t(part)).bytes == Expr::empty_text; });
  definition.alternatives.push_back(std::move(parts));
}

Symbol Grammar::sequence(std::vector<Symbol> parts) {
  if (parts.size() == 1) return parts[0];
  const Symbol rule = new_rule();
  add_alternative(rule, std::move(parts));
  return rule;
}

Symbol Grammar::either(const std::vector<Symbol>& options) {
  if (options.size() == 1) return options[0];
  const Symbol rule = new_rule();
  for (const Symbol option : options) add_alternative(rule, {option});
  return rule;
}

Symbol Grammar::repeat(Symbol part, int least, int most) {
  PUNA_ASSERT(least >= 0 && most >= kUnbounded);
  if (const Definition& known = definitions_.at(size_t(part)); known.kind == Definition::of_bytes) {
    return text(expressions.repeat(known.bytes, least, most));
  }
  if (most != kUnbounded && most < least) return new_rule();

  std::vector<Symbol> powers = {part};  // 1, 2, 4... parts
  const auto power = [&](size_t exponent) {
    while (powers.size() <= exponent) powers.push_back(sequence({powers.back(), powers.back()}));
    return powers[exponent];
  };
  std::vector<Symbol> parts;
  for (size_t bit = 0; least >> bit != 0; ++bit) {
    if (least >> bit & 1) parts.push_back(power(bit));
  }
  if (most == kUnbounded) {
    const Symbol any_more = new_rule();
    add_alternative(any_more, {});
    add_alternative(any_more, {any_more, part});
    parts.push_back(any_more);
  } else if (most > least) {
    // Each count has one derivation: it is below a power of two, or is that power and a rest.
    const auto below_or_past = [&](Symbol below, size_t exponent, Symbol rest) {
      const Symbol rule = new_rule();
      add_alternative(rule, {below});
      add_alternative(rule, {power(exponent), rest});
      return rule;
    };
    const auto spare = uint32_t(most - least);
    Symbol below_power = text(Expr::empty_text);
    Symbol up_to_low_bits = below_power;
    for (size_t bit = 0; spare >> bit != 0; ++bit) {
      if (bit > 0) below_power = below_or_past(below_power, bit - 1, below_power);
      if (spare >> bit & 1) up_to_low_bits = below_or_past(below_power, bit, up_to_low_bits);
    }
    parts.push_back(up_to_low_bits);
  }
  return sequence(std::move(parts));
}

}  // namespace puna
