#include <set>

#include "fixtures.h"
#include "text/grammar/parsers/regex.h"

namespace puna {
namespace {

// Plain tokens of many lengths, others that end a string or a line, and halves of characters.
const TokenTrie& mixed_vocabulary() {
  static const TokenTrie tokens = [] {
    Texts pieces = texts_over({"a", "\xc3", "\xa9", "\"", "\n", "<"}, 3);
    for (const size_t length : {4, 5, 9, 32, 33, 40}) pieces.emplace_back(length, 'a');
    pieces.insert(pieces.end(), {"éééé", "aaaaaa\"", "a\u2028", "a\xe2\x80", "a\xf0\x9f"});
    return vocabulary_of(pieces);
  }();
  return tokens;
}

// A quoted string of `least` to `most` characters with no line feed, by table 3-7 of Unicode.
Standing judge_string(std::string_view text, int least, int most) {
  if (text.empty()) return Standing::open;
  if (text[0] != '"') return Standing::dead;
  int count = 0;
  for (size_t at = 1; at < text.size();) {
    const auto lead = uint8_t(text[at++]);
    if (lead == '"') return at == text.size() && count >= least ? Standing::whole : Standing::dead;
    if (lead == '\n' || (lead >= 0x80 && lead < 0xc2) || lead > 0xf4 || ++count > most) {
      return Standing::dead;
    }
    int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (int left = (lead > 0x7f) + (lead > 0xdf) + (lead > 0xef); left > 0 && at < text.size();
         --left, ++at, low = 0x80, high = 0xbf) {
      if (uint8_t(text[at]) < low || uint8_t(text[at]) > high) return Standing::dead;
    }
  }
  return Standing::open;
}

TEST(Matcher, MasksCountCharactersAcrossTokens) {
  Dice dice;
  for (const auto& [least, most] :
       {std::pair{0, 0}, {0, 4}, {3, 9}, {0, 32}, {0, 33}, {39, 40}, {0, 41}, {45, 50}, {0, 900}}) {
    const std::string gbnf = fmt::format(R"(root ::= "\"" [^"\n]{{{},{}}} "\"")", least, most);
    SCOPED_TRACE(gbnf);
    for (int round = 0; round < 3; ++round) {
      expect_masks(matcher_of(gbnf, mixed_vocabulary()), mixed_vocabulary(), dice, 60,
                   [&, low = least, high = most](const std::string& text) {
                     return judge_string(text, low, high);
                   });
    }
  }
}

TEST(Matcher, MasksLeaveOutTheKnownKeys) {
  Grammar grammar;
  Expressions& make = grammar.expressions;
  grammar.start = grammar.text(
      make.without(parse_regex(make, R"("[^"\n]*")"), parse_regex(make, R"re("(a|aa|é)?")re")));
  const auto judge = [](const std::string& text) {
    const bool is_known = std::set<std::string>{"\"\"", "\"a\"", "\"aa\"", "\"é\""}.contains(text);
    return is_known ? Standing::dead : judge_string(text, 0, 1000);
  };
  Dice dice;
  for (int round = 0; round < 20; ++round) {
    expect_masks({grammar, mixed_vocabulary()}, mixed_vocabulary(), dice, 4, judge);
  }
}

TEST(Matcher, FreeTextLastsUntilATrigger) {
  Grammar grammar;
  const Symbol free_text = grammar.text(grammar.expressions.lacking({"<a", "\n\n"}));
  grammar.start = grammar.either({free_text, grammar.sequence({free_text, grammar.text("<a\"")})});
  const auto judge = [](const std::string& text) {
    const size_t trigger = text.find("<a");
    if (text.find("\n\n") != text.npos) return Standing::dead;
    if (trigger == text.npos || text.substr(trigger) == "<a\"") return Standing::whole;
    return trigger + 2 == text.size() ? Standing::open : Standing::dead;
  };
  Dice dice;
  for (int round = 0; round < 6; ++round) {
    expect_masks({grammar, mixed_vocabulary()}, mixed_vocabulary(), dice, 40, judge);
  }
}

// `take` follows bytes, and uses none of the slices, interiors and caches that masks do.
TEST(Matcher, MasksAgreeWithTakingWhereTerminalsAreWide) {
  const TokenTrie many = vocabulary_of(texts_over({"a", "b", "c", "\n"}, 8));
  Dice dice;
  for (const char* gbnf : {
           R"(root ::= [^"]{0,3} "\"" root "<" | "\n")",
           R"(root ::= [a-z]+ root [^a]* | [^\n]{2} | "<" root [^<]{50,60})",
           "root ::= [^a] root | [^<] x | [^c] x [<] | [^\\n]+ x [b] | [^b] x [c]\nx ::= [a] x?",
           R"(root ::= [^<c]+ "c"? root "<" | "<" | [^<a]+ "a"?)",
           R"(root ::= [^<]+ root "<" | "<")",
           R"(root ::= [a-z]{1,7} "\n"? root "c" | [a-z]*)",
       }) {
    SCOPED_TRACE(gbnf);
    for (const TokenTrie* tokens : {&mixed_vocabulary(), &many}) {
      Matcher matcher = matcher_of(gbnf, *tokens);
      Matcher unmasked = matcher;  // which stays small, and so is quick to copy
      for (int step = 0; step < 8; ++step) {
        std::vector<Token> ids = allowed(matcher);
        for (int i = 0; i < 100; ++i) {
          const Token id = dice.below(size_t(tokens->tokenizer().size()));
          Matcher copy = unmasked;
          ASSERT_EQ(copy.take(id), std::binary_search(ids.begin(), ids.end(), id)) << id;
        }
        std::erase(ids, kEnd);
        if (ids.empty()) break;
        const Token next = ids[dice.below(ids.size())];
        ASSERT_TRUE(matcher.take(next) && unmasked.take(next));
      }
    }
  }
}

TEST(Matcher, LongLimitsAreExactInsideRecursion) {
  for (const size_t most : {1999, 2000, 2001, 100000}) {
    Matcher matcher = matcher_of(
        fmt::format(R"(root ::= "[" root "]" | "\"" [^"]{{0,{}}} "\"")", most), mixed_vocabulary());
    ASSERT_TRUE(matcher.take("[[\"" + std::string(most - 1, 'a')));
    EXPECT_THAT(allowed(matcher), testing::Contains(kFirstByte + 0xc3));
    ASSERT_TRUE(matcher.take("é"));
    EXPECT_THAT(allowed(matcher), testing::Not(testing::Contains(kFirstByte + 'a')));
    EXPECT_FALSE(matcher.take("a"));
    EXPECT_TRUE(matches(matcher, "\"]]"));
  }
}

TEST(Matcher, APatternWithALengthHasNoDeadEnd) {
  for (const auto& [least, most] : {std::pair{0, 2000}, {0, 100000}, {20000, 20000}}) {
    Grammar grammar;
    Expressions& make = grammar.expressions;
    grammar.start = grammar.text(
        make.both(parse_regex(make, "a+@bb"), make.repeat(parse_regex(make, "."), least, most)));
    Matcher matcher(grammar, small_vocabulary());
    const Token at = kFirstByte + '@';
    for (int length = 1; length <= most - 3; ++length) {
      ASSERT_TRUE(matcher.take(kFirstByte + 'a'));
      ASSERT_EQ(matcher.mask()[at / 32] >> at % 32 & 1, length + 3 >= least) << length;
    }
    EXPECT_THAT(allowed(matcher), ElementsAre(at));
  }
}

TEST(Matcher, ALengthLeavesRoomForThePatternsEnd) {
  const std::string end = "bbbbbbbbbb";
  Grammar grammar;
  Expressions& make = grammar.expressions;
  grammar.start =
      grammar.text(make.both(parse_regex(make, "a*" + end), parse_regex(make, ".{0,20}")));
  for (size_t taken = 0; taken <= 10; ++taken) {
    Matcher matcher(grammar, small_vocabulary());
    ASSERT_TRUE(matcher.take(std::string(taken, 'a')));
    Dice dice;
    expect_masks(matcher, small_vocabulary(), dice, 1, [&](const std::string& text) {
      const size_t more = std::min(text.find_first_not_of('a'), text.size());
      return taken + more <= 10 && end.starts_with(text.substr(more)) ? Standing::open
                                                                      : Standing::dead;
    });
  }
}

TEST(Matcher, RepeatsOfRulesCountExactly) {
  for (int least = 0; least < 10; ++least) {
    for (int most = kUnbounded; most < 20; ++most) {
      if (most != kUnbounded && most < least) continue;
      Grammar grammar;
      grammar.start =
          grammar.repeat(grammar.sequence({grammar.text("a"), grammar.text("b")}), least, most);
      Matcher matcher(grammar, small_vocabulary());
      for (int count = 0; count < 22; ++count) {
        ASSERT_EQ(matcher.is_match(), count >= least) << least << " " << most << " " << count;
        ASSERT_EQ(matcher.take("ab"), count != most) << least << " " << most << " " << count;
        if (count == most) break;
      }
    }
  }
}

// One `take` has one budget, which work that grows with the square of the length would pass.
TEST(Matcher, LongTextsTakeLinearWork) {
  const std::string text = std::string(100000, 'a') + "b";
  for (const char* gbnf : {R"(root ::= "a" root | "b")", R"(root ::= root [ab] | "a")",
                           "root ::= [ab] rest\nrest ::= root?"}) {
    EXPECT_TRUE(matches(matcher_of(gbnf), text)) << gbnf;
  }
  EXPECT_TRUE(matches(matcher_of(R"(root ::= "a" root "b" | "")"),
                      std::string(50000, 'a') + std::string(50000, 'b')));
}

TEST(Matcher, ControlTokensComeOnlyByName) {
  Grammar grammar;
  grammar.start =
      grammar.sequence({grammar.text(grammar.expressions.lacking({})), grammar.token(kMark),
                        grammar.tokens({{{kFirstPiece, kFirstPiece}}, true})});
  Matcher matcher(grammar, small_vocabulary());
  EXPECT_EQ(allowed(matcher).front(), kMark);
  EXPECT_FALSE(matcher.take(kBos));
  EXPECT_FALSE(matcher.take(kEnd));
  EXPECT_FALSE(matcher.take(-1));
  EXPECT_FALSE(matcher.take(1000));
  ASSERT_TRUE(matcher.take("<m>"));
  ASSERT_TRUE(matcher.take(kMark));
  EXPECT_EQ(allowed(matcher).size(),
            size_t(small_vocabulary().tokenizer().size() - kFirstByte - 1));
  EXPECT_FALSE(matcher.take(kFirstPiece));
  EXPECT_FALSE(matcher.take(kMark));
  ASSERT_TRUE(matcher.take(kFirstPiece + 1));
  EXPECT_TRUE(matcher.take(kEnd));
  EXPECT_THAT(allowed(matcher), ElementsAre(kEnd));
}

TEST(Matcher, WhatCannotMatchIsNeverEntered) {
  Grammar grammar;
  grammar.start = grammar.either({grammar.sequence({grammar.text("x"), grammar.new_rule()}),
                                  grammar.sequence({grammar.text("y"), grammar.token(kEnd)}),
                                  grammar.text("z")});
  Matcher matcher(grammar, small_vocabulary());
  EXPECT_THAT(allowed(matcher), ElementsAre(kFirstByte + 'z'));
  EXPECT_THAT(error_of([] { matcher_of("root ::= \"a\" root"); }), HasSubstr("matches no text"));
}

TEST(Matcher, ACopyGoesItsOwnWay) {
  Matcher first = matcher_of(R"(root ::= "x" "1" | "y" "2")");
  first.mask();
  Matcher second = first;
  ASSERT_TRUE(first.take("x") && second.take("y"));
  EXPECT_THAT(allowed(first), ElementsAre(kFirstByte + '1'));
  EXPECT_THAT(allowed(second), ElementsAre(kFirstByte + '2'));
}

TEST(Matcher, RefusesWorkPastTheBudget) {
  Matcher ambiguous = matcher_of(R"(root ::= root root | "a")");
  EXPECT_THAT(error_of([&] { ambiguous.take(std::string(5000, 'a')); }), HasSubstr("work budget"));
  EXPECT_TRUE(matches(ambiguous, "aaa"));

  // It is empty, but has 2^40 states to show it.
  Expressions make;
  const Expr clash =
      make.both(parse_regex(make, "[ab]*a[ab]{40}"), parse_regex(make, "[ab]*b[ab]{40}"));
  EXPECT_THROW(make.is_empty(clash), Refusal);
}

}  // namespace
}  // namespace puna
