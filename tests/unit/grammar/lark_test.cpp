#include "text/grammar/parsers/lark.h"

#include "fixtures.h"
#include "text/grammar/parsers/regex.h"

namespace puna {
namespace {

constexpr const char* kEditGrammar = R"(
start: "*** Begin" LF change+ "*** End" LF?   // a comment
?change: "Add " /(.+)/ LF line+ -> add
       | "Delete " NAME LF
line: ("+" | "-") /.*/ LF
%import common.LF
%import common.CNAME -> NAME
)";

TEST(Lark, BecomesARegexForTheSameTexts) {
  const std::vector<std::tuple<std::string, Texts, Texts>> examples = {
      {kEditGrammar,
       {"*** Begin\nDelete a\n*** End", "*** Begin\nAdd a b\n+x\n-\nDelete _1\n*** End\n"},
       {"*** Begin\n*** End", "*** Begin\nAdd a\nx\n*** End", "* Begin\nDelete a\n*** End"}},
      {R"(start: "ab"~2 ["c"] "x".."z" ~ 0..2)", {"abab", "ababcxz"}, {"abb", "ababxyz", "ababw"}},
      {"start: A \"c\"\r\nA.2: \"a\" | /b|\\//\r\n", {"ac", "bc", "/c"}, {"a", "b"}},
      {R"(start: "a.\"\\\n#é" (/x/ |)+)", {"a.\"\\\n#é", "a.\"\\\n#éxx"}, {"ab\"\\\n#é"}},
      {"start: NUMBER\n%import common.NUMBER", {"1", "1.", ".5e-3"}, {"-1", ".", "1e"}},
  };
  for (const auto& [source, good, bad] : examples) {
    Expressions make;
    const Expr set = parse_regex(make, lark_to_regex(source));
    for (const auto& text : good) EXPECT_TRUE(make.contains(set, text)) << source << text;
    for (const auto& text : bad) EXPECT_FALSE(make.contains(set, text)) << source << text;
  }
}

TEST(Lark, RefusesWhatARegexCannotSay) {
  std::string doubling = "start: r0\nr30:\n";
  for (int i = 0; i < 30; ++i) doubling += fmt::format("r{0}: r{1} r{1}\n", i, i + 1);
  for (const auto& [source, message] : std::vector<std::pair<std::string, std::string>>{
           {R"re(start: "(" start ")" | "x")re", "'start' refers to itself"},
           {"start: \"a\"\n%ignore \" \"", "line 2: '%ignore' is not supported"},
           {R"(start: "a"i)", "a flag"},
           {"start: other", "'other' is not defined"},
           {"start: (\"a\"", "not closed"},
           {"start: " + std::string(100, '('), "nest too deeply"},
           {doubling, "more than 16384 bytes"},
       }) {
    EXPECT_THAT(error_of([text = source] { lark_to_regex(text); }), HasSubstr(message));
  }
}

TEST(Lark, TranslatesOrRefusesDamagedGrammars) {
  Dice dice;
  int refused = 0;
  constexpr int kRounds = 3000;
  for (int round = 0; round < kRounds; ++round) {
    std::string source = kEditGrammar;
    source[dice.below(source.size())] = "\"/\\|()[]~%:.\n\xff a"[dice.below(16)];
    if (dice.below(4) == 0) source.resize(dice.below(source.size()));
    try {
      lark_to_regex(source);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

}  // namespace
}  // namespace puna
