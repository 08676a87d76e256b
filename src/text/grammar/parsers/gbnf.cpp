#include "text/grammar/parsers/gbnf.h"

#include <algorithm>
#include <optional>

#include "text/grammar/code_ranges.h"
#include "text/grammar/parsers/gbnf_syntax.h"

namespace puna {
namespace {

// Expressions that nest deeper than this stay grammar rules, which take no recursion to follow.
constexpr int kMaxHeight = 40;

// A part of a grammar: an expression where it is regular, as those are quicker to follow.
struct Lowered {
  std::optional<Symbol> symbol = {};
  Expr bytes = Expr::nothing;
  int height = 0;

  bool can_grow() const { return !symbol && height < kMaxHeight; }
};

class GbnfLowering {
 public:
  GbnfLowering(Grammar& grammar, std::vector<GbnfNode> bodies)
      : grammar_(grammar), bodies_(std::move(bodies)), rules_(bodies_.size()) {}

  Symbol lower_root() {
    for (const size_t rule : callees_first()) {
      const Lowered body = lower(bodies_[rule]);
      if (rules_[rule]) {
        grammar_.add_alternative(*rules_[rule]->symbol, {symbol_of(body)});
      } else {
        rules_[rule] = body;
      }
    }
    grammar_.reserve_tokens(merged(named_tokens_));
    return symbol_of(*rules_[0]);
  }

 private:
  static void list_callees(const GbnfNode& node, std::vector<size_t>& callees) {
    if (node.kind == GbnfNode::reference) callees.push_back(node.rule);
    for (const GbnfNode& part : node.parts) list_callees(part, callees);
  }

  // The rules that the root uses. Only recursion puts a rule before one that it names.
  std::vector<size_t> callees_first() const {
    struct Open {
      size_t rule;
      std::vector<size_t> callees;
    };
    std::vector<size_t> order;
    std::vector<bool> is_seen(bodies_.size());
    std::vector<Open> path;
    const auto enter = [&](size_t rule) {
      is_seen[rule] = true;
      path.push_back({rule, {}});
      list_callees(bodies_[rule], path.back().callees);
    };
    for (enter(0); !path.empty();) {
      if (path.back().callees.empty()) {
        order.push_back(path.back().rule);
        path.pop_back();
        continue;
      }
      const size_t callee = path.back().callees.back();
      path.back().callees.pop_back();
      if (!is_seen[callee]) enter(callee);
    }
    return order;
  }

  Symbol symbol_of(const Lowered& part) {
    return part.symbol ? *part.symbol : grammar_.text(part.bytes);
  }

  Lowered lower(const GbnfNode& node) {
    switch (node.kind) {
      case GbnfNode::text: return {.bytes = node.bytes};
      case GbnfNode::tokens:
        named_tokens_.insert(named_tokens_.end(), node.token_set.ids.begin(),
                             node.token_set.ids.end());
        return {grammar_.tokens(node.token_set)};
      case GbnfNode::reference:
        if (!rules_[node.rule]) rules_[node.rule] = Lowered{grammar_.new_rule()};
        return *rules_[node.rule];
      case GbnfNode::repeat: return repeated(lower(node.parts[0]), node.least, node.most);
      default: break;
    }
    std::vector<Lowered> parts;
    for (const GbnfNode& part : node.parts) parts.push_back(lower(part));
    return joined(std::move(parts), node.kind == GbnfNode::sequence);
  }

  Lowered repeated(const Lowered& part, int least, int most) {
    if (part.can_grow()) {
      return {.bytes = grammar_.expressions.repeat(part.bytes, least, most),
              .height = part.height + 1};
    }
    // Inside a rule, a tall expression cannot be made taller.
    const Symbol rule = grammar_.new_rule();
    grammar_.add_alternative(rule, {symbol_of(part)});
    return {grammar_.repeat(rule, least, most)};
  }

  Lowered joined(std::vector<Lowered> parts, bool is_sequence) {
    if (parts.size() == 1) return parts[0];
    if (!is_sequence) {
      std::stable_partition(parts.begin(), parts.end(),
                            [](const Lowered& part) { return part.can_grow(); });
    }
    std::vector<Symbol> symbols;
    for (size_t at = 0; at < parts.size();) {
      std::vector<Expr> run;
      Lowered whole;
      for (; at < parts.size() && parts[at].can_grow(); ++at) {
        run.push_back(parts[at].bytes);
        whole.height = std::max(whole.height, parts[at].height + 1);
      }
      if (run.empty()) {
        whole = parts[at++];
      } else {
        Expressions& make = grammar_.expressions;
        whole.bytes = is_sequence ? make.sequence(run) : make.either(run);
        if (run.size() == parts.size()) return whole;
      }
      symbols.push_back(symbol_of(whole));
    }
    if (parts.empty()) return {.bytes = Expr::empty_text};
    return {is_sequence ? grammar_.sequence(symbols) : grammar_.either(symbols)};
  }

  Grammar& grammar_;
  std::vector<GbnfNode> bodies_;
  std::vector<std::optional<Lowered>> rules_;
  CodeRanges named_tokens_;
};

}  // namespace

Symbol add_gbnf(Grammar& grammar, std::string_view source, const Tokenizer& tokenizer) {
  return GbnfLowering(grammar, read_gbnf(source, grammar.expressions, tokenizer)).lower_root();
}

}  // namespace puna
