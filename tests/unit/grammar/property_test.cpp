// Random expressions, grammars and patterns, each against a slow reference that shares no code.

#include "automaton.h"
#include "fixtures.h"
#include "text/grammar/parsers/regex.h"

namespace puna {
namespace {

struct Language {
  Expr expression;
  Automaton reference;
};

Language repeated(Expressions& make, const Language& part, int least, int most) {
  const Automaton maybe = part.reference.combined(Automaton::of(""), std::logical_or());
  Automaton whole = Automaton::of("");
  for (int i = 0; i < std::max(least, most); ++i)
    whole = whole.then(i < least ? part.reference : maybe);
  return {make.repeat(part.expression, least, most),
          most == kUnbounded ? whole.then(part.reference, true) : whole};
}

Language random_language(Expressions& make, Dice& dice, int depth) {
  const Language letter = {make.character_of({{'a', 'b'}}),
                           Automaton::of("a").combined(Automaton::of("b"), std::logical_or())};
  if (depth == 0) {
    const char* text = std::array{"", "a", "b", "ab", "ba", "aab"}[dice.below(6)];
    return dice.below(3) == 0 ? letter : Language{make.bytes(text), Automaton::of(text)};
  }
  const Language a = random_language(make, dice, depth - 1);
  const int choice = dice.below(8);
  // Counts lie on both sides of the longest token.
  const int least = dice.below(2) * dice.below(7);
  if (choice < 3 && a.reference.next.size() < 10) {
    return repeated(make, a, least, dice.below(2) ? kUnbounded : least + dice.below(6));
  }
  const Language b = choice == 3 ? repeated(make, letter, least, least + dice.below(14))
                                 : random_language(make, dice, dice.below(size_t(depth)));
  if (choice == 3 || choice == 4) {
    return {make.both(a.expression, b.expression),
            a.reference.combined(b.reference, std::logical_and())};
  }
  if (choice == 5) {
    return {make.without(a.expression, b.expression),
            a.reference.combined(b.reference, std::greater())};
  }
  if (choice == 6) {
    return {make.either({a.expression, b.expression}),
            a.reference.combined(b.reference, std::logical_or())};
  }
  return {make.sequence({a.expression, b.expression}), a.reference.then(b.reference)};
}

Standing standing(bool is_whole, bool is_open) {
  return is_whole ? Standing::whole : is_open ? Standing::open : Standing::dead;
}

TEST(Property, MasksOfExpressionsAreThoseOfTheirAutomata) {
  Dice dice;
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Grammar grammar;
    const Language language = random_language(grammar.expressions, dice, 1 + round % 4);
    const bool is_empty = !language.reference.judge("").second;
    ASSERT_EQ(grammar.expressions.is_empty(language.expression), is_empty);
    if (is_empty) continue;
    grammar.start = grammar.text(language.expression);
    expect_masks({grammar, small_vocabulary()}, small_vocabulary(), dice, 10,
                 [&](const std::string& text) {
                   const auto [is_whole, is_open] = language.reference.judge(text);
                   return standing(is_whole, is_open);
                 });
  }
}

// The places where a match can end, as bits. The bit after the text's end is for matches that run
// on.
using Ends = uint32_t;

// Symbols are the terminals, and then the rules.
struct SlowGrammar {
  std::vector<Automaton> terminals;
  std::vector<std::vector<std::vector<int>>> rules;

  Standing judge(const std::string& text) const {
    if (text.find_first_not_of("ab") != text.npos) return Standing::dead;
    const size_t beyond = text.size() + 1;
    std::vector ends(terminals.size() + rules.size(), std::vector<Ends>(beyond + 1));
    for (size_t t = 0; t < terminals.size(); ++t) {
      for (size_t from = 0; from < beyond; ++from) {
        for (size_t to = from; to < beyond; ++to) {
          ends[t][from] |= Ends{terminals[t].judge(text.substr(from, to - from)).first} << to;
        }
        ends[t][from] |= Ends{terminals[t].judge(text.substr(from)).second} << beyond;
      }
      ends[t][beyond] = Ends{terminals[t].judge("").second} << beyond;
    }
    for (decltype(ends) before; before != ends;) {
      before = ends;
      for (size_t rule = 0; rule < rules.size(); ++rule) {
        for (size_t from = 0; from <= beyond; ++from) {
          for (const std::vector<int>& parts : rules[rule]) {
            Ends reached = 1u << from;
            for (const int part : parts) {
              Ends next = 0;
              for (size_t at = from; at <= beyond; ++at)
                next |= (reached >> at & 1) * ends[part][at];
              reached = next;
            }
            ends[terminals.size() + rule][from] |= reached;
          }
        }
      }
    }
    const Ends root = ends[terminals.size()][0];
    return standing(root >> text.size() & 1, root >> beyond & 1);
  }
};

TEST(Property, MasksOfGrammarsAreThoseOfAFixedPoint) {
  Dice dice;
  for (int round = 0; round < 120 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Grammar grammar;
    SlowGrammar slow;
    std::vector<Symbol> symbols;
    for (int i = 0; i < 3; ++i) {
      const Language terminal = random_language(grammar.expressions, dice, i / 2);
      symbols.push_back(grammar.text(terminal.expression));
      slow.terminals.push_back(terminal.reference);
    }
    slow.rules.resize(1 + dice.below(3));
    for (size_t i = 0; i < slow.rules.size(); ++i) symbols.push_back(grammar.new_rule());
    for (size_t rule = 0; rule < slow.rules.size(); ++rule) {
      slow.rules[rule].resize(2 + dice.below(2));
      for (std::vector<int>& numbers : slow.rules[rule]) {
        std::vector<Symbol> parts;
        for (int left = dice.below(4); left > 0; --left) {
          parts.push_back(symbols[numbers.emplace_back(dice.below(symbols.size()))]);
        }
        grammar.add_alternative(symbols[3 + rule], parts);
      }
    }
    grammar.start = symbols[3];
    if (slow.judge("") == Standing::dead) {
      EXPECT_THROW(Matcher(grammar, small_vocabulary()), Refusal);
      continue;
    }
    expect_masks({grammar, small_vocabulary()}, small_vocabulary(), dice, 5,
                 [&](const std::string& text) { return slow.judge(text); });
  }
}

struct Pattern {
  std::string source;
  std::function<Ends(const std::string& text, size_t from)> ends;

  Ends after(const std::string& text, Ends starts) const {
    Ends all = 0;
    for (size_t at = 0; at <= text.size(); ++at) all |= starts >> at & 1 ? ends(text, at) : 0;
    return all;
  }
};

Pattern random_pattern(Dice& dice, int depth, bool may_look) {
  using Text = const std::string&;
  if (depth == 0) {
    const char sign = "aab.^$"[dice.below(6)];
    return {{sign}, [=](Text text, size_t at) -> Ends {
              if (sign == '^') return at == 0;
              if (sign == '$') return Ends{at == text.size()} << at;
              return Ends{at < text.size() && (sign == '.' || sign == text[at])} << (at + 1);
            }};
  }
  const int choice = dice.below(may_look ? 8 : 6);
  const bool is_endless = choice == 0;
  const Pattern a = random_pattern(dice, depth - 1, may_look && !is_endless);
  if (choice < 2) {
    const int least = dice.below(3), most = is_endless ? 9 : least + dice.below(5);
    return {fmt::format("(?:{}){{{},{}}}", a.source, least, is_endless ? "" : std::to_string(most)),
            [=](Text text, size_t at) {
              Ends reached = 1u << at, all = 0;
              for (int turns = 0; turns <= most; ++turns, reached = a.after(text, reached)) {
                if (turns >= least) all |= reached;
              }
              return all;
            }};
  }
  if (choice >= 6) {
    return {fmt::format("(?{}{})", choice == 6 ? '=' : '!', a.source), [=](Text text, size_t at) {
              return Ends{(a.ends(text, at) != 0) == (choice == 6)} << at;
            }};
  }
  const Pattern b = random_pattern(dice, dice.below(size_t(depth)), may_look);
  if (choice < 4) {
    return {"(" + a.source + "|" + b.source + ")",
            [=](Text text, size_t at) { return a.ends(text, at) | b.ends(text, at); }};
  }
  return {a.source + b.source,
          [=](Text text, size_t at) { return b.after(text, a.ends(text, at)); }};
}

TEST(Property, PatternsMatchAsTheirDefinitionsSay) {
  Dice dice;
  Texts texts = texts_over({"a", "b"}, 5);
  texts.emplace_back();
  for (int round = 0; round < 400; ++round) {
    const Pattern pattern = random_pattern(dice, 1 + round % 4, true);
    Expressions make;
    const Expr whole = parse_regex(make, pattern.source);
    const Expr anywhere = parse_regex(make, pattern.source, {.searches = true});
    for (const std::string& text : texts) {
      ASSERT_EQ(make.contains(whole, text), pattern.ends(text, 0) >> text.size() & 1)
          << pattern.source << " on " << text;
      ASSERT_EQ(make.contains(anywhere, text), pattern.after(text, ~0u) != 0)
          << pattern.source << " in " << text;
    }
  }
}

}  // namespace
}  // namespace puna
