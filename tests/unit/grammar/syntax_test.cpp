#include "base/utf8.h"
#include "fixtures.h"
#include "text/grammar/parsers/regex.h"

namespace puna {
namespace {

struct Example {
  std::string source;
  Texts good;
  Texts bad;
};

using Problems = std::vector<std::pair<std::string, std::string>>;

TEST(Gbnf, ReadsEachConstruct) {
  const std::vector<Example> examples = {
      {R"(root ::= (" "* | "_")* "ok")", {"ok", " _ _ok"}, {"o", "ok "}},
      {R"(root ::= root ",x" | "x")", {"x", "x,x,x"}, {"", "x,"}},
      {R"(root ::= "\x41\xe9\u20ac\U0001F600\t\r\n\\\"\[\]\-")", {"Aé€😀\t\r\n\\\"[]-"}, {""}},
      {"root ::= [ぁ-ゟa-] [^\\]b-y] .", {"あz\n", "-é😀"}, {"ア z", "a]a", "aba", "aa\xff"}},
      {R"(root ::= "ab"{2} "c"{ 1, } "d"{0,2}{2})", {"ababc", "ababccdddd"}, {"abc", "ababcddddd"}},
      {"# one\nroot ::=\n  a-1 | # two\n  (\n \"b\"\n | \"c\" # three\n) |\n\n \"d\"\na-1 ::= "
       "\"#\"",
       {"#", "b", "c", "d"},
       {"", "a"}},
      {R"(root ::= "a" ( | "b") "" |)", {"", "a", "ab"}, {"b"}},
      {"root ::= \"a\"\nroot ::= \"b\"", {"b"}, {"a"}},
      {"root ::= x\nx ::= y \"1\" | \"0\"\ny ::= x \"2\"", {"0", "02121"}, {"02", "1"}},
      {R"re(root ::= "(" root{2,3} ")" | "x")re", {"(xx)", "(x(xxx)x)"}, {"(x)", "(xxxx)"}},
  };
  for (const Example& example : examples) {
    std::string from_windows = "\xef\xbb\xbf";
    for (const char byte : example.source)
      from_windows += byte == '\n' ? "\r\n" : std::string{byte};
    for (const std::string& source : {example.source, from_windows}) {
      const Matcher matcher = matcher_of(source);
      for (const auto& text : example.good) EXPECT_TRUE(matches(matcher, text)) << source << text;
      for (const auto& text : example.bad) EXPECT_FALSE(matches(matcher, text)) << source << text;
    }
  }
  EXPECT_TRUE(matches(matcher_of("root ::= \"a\r\nb\""), "a\nb"));
}

TEST(Gbnf, ReadsTokens) {
  Matcher matcher = matcher_of("root ::= <m> <[1,10-11]> !<[5-259]> [\\x00-\\x01]");
  EXPECT_THAT(allowed(matcher), ElementsAre(kMark));
  ASSERT_TRUE(matcher.take(kMark));
  EXPECT_THAT(allowed(matcher), ElementsAre(1, 10, 11));
  ASSERT_TRUE(matcher.take(11));
  EXPECT_THAT(allowed(matcher), AllOf(testing::SizeIs(15), testing::IsSupersetOf({4, 260, 273})));
  ASSERT_TRUE(matcher.take(260));
  // Token 5 spells the byte 1, but the grammar has named it.
  EXPECT_THAT(allowed(matcher), ElementsAre(4));
  EXPECT_FALSE(matcher.take(5));
}

TEST(Gbnf, AnErrorHasItsPlaceAndCause) {
  for (const auto& [source, message] : Problems{
           {"root ::= absent", "line 1, column 10: the rule 'absent' is not defined"},
           {"x ::= \"a\"", "no rule named root"},
           {"root ::= x\r\nx ::= \"é\" \"b", "line 2, column 11: this \" has no closing"},
           {"root ::= (\"a\"", "expected )"},
           {"root = \"a\"", "expected ::="},
           {"root ::= *", "expected the end of the rule"},
           {"root ::= \"\\q\"", "after the backslash"},
           {"root ::= \"\\u12\"", "4 hex digits"},
           {"root ::= \"\xff\"", "UTF-8"},
           {"root ::= [z-a]", "out of order"},
           {"root ::= .{3,2}", "out of order"},
           {"root ::= .{99999999999}", "below 2^31"},
           {"root ::= <nope>", "is not one token"},
           {"root ::= <[9999]>", "past the vocabulary"},
           {"root ::= </s>", "ends the reply"},
           {"root ::= " + std::string(100000, '('), "nest more than"},
           {"root ::= ." + std::string(100000, '?'), "too many repeats"},
       }) {
    EXPECT_THAT(error_of([text = source] { matcher_of(text); }), HasSubstr(message));
  }
}

TEST(Gbnf, LongChainsNeedNoStack) {
  std::string source = "root ::= r0\nr20000 ::= \"b\"\n";
  for (int i = 0; i < 20000; ++i) source += fmt::format("r{} ::= (r{} \"a\")?\n", i, i + 1);
  EXPECT_TRUE(matches(matcher_of(source), "b" + std::string(20000, 'a')));
}

TEST(Regex, ReadsEachConstruct) {
  const std::vector<Example> examples = {
      {R"(^\d{3}$)", {"123"}, {"12", "1234", "12٣", "123\n"}},
      {"b+?c", {"abbcd"}, {"ac"}},
      {R"(^(?<y>a)(?:b)(?P<z>c)\x41\u00e9\u{1F600}\uD83D\uDE00\cJ\0\/$)",
       {std::string("abcAé😀😀\n") + '\0' + "/"},
       {"abc"}},
      {R"(^\p{Lu}\P{L}\p{gc=Decimal_Number}$)", {"É-٣"}, {"é-1", "Aa1", "A-x"}},
      {R"(^[\w-.]+[\b\]-]$)", {"a-.]", "_\b", "a-"}, {"é]", ",]"}},
      {"^a{b}{$", {"a{b}{"}, {"a"}},
      {R"(^(\d+(,|$))+$)", {"1,22", "1,"}, {"1,,2", ""}},
      {R"(^(?!\.)(?!.*\.\.)[a-z.]+@x$)", {"a.b@x"}, {".a@x", "a..b@x"}},
      // Each bad text is one that ECMA-262 or Python admits, but not both.
      {R"(^\W$)", {"-", "€"}, {"é"}},
      {R"(^[^\d]$)", {"é"}, {"٣"}},
      {R"(^\s$)", {" ", "\u00a0"}, {"\ufeff", "\x1c"}},
      {R"(^\S$)", {"a"}, {"\ufeff", "\x1c"}},
      {"^.$", {"😀"}, {"\r", "\u2028"}},
      {R"(^(?!\w))", {"-"}, {"é"}},
      {"^(?!a$)", {"ab"}, {"a\n"}},
      {R"(^[\s\S][\w\W][^]$)", {"\ufeffé\n"}, {}},
  };
  for (const auto& [source, good, bad] : examples) {
    Expressions make;
    const Expr set = parse_regex(make, source, {.searches = true});
    for (const auto& text : good) EXPECT_TRUE(make.contains(set, text)) << source << " " << text;
    for (const auto& text : bad) EXPECT_FALSE(make.contains(set, text)) << source << " " << text;
  }
}

TEST(Regex, SpellsCharactersAsAsked) {
  Expressions make;
  const auto spell = [&](const CodeRanges& ranges) {
    return make.sequence({make.bytes("%"), make.character_of(ranges)});
  };
  const Expr set = parse_regex(make, "b$", {.searches = true, .spell = spell});
  EXPECT_TRUE(make.contains(set, "%a%b"));
  EXPECT_FALSE(make.contains(set, "a%b"));
}

TEST(Regex, RefusesByName) {
  for (const auto& [source, message] : Problems{
           {"^(a$", "at character 4: a ( has no )"},
           {"a)", "a ) has no ("},
           {"[a", "a [ has no ]"},
           {"a**", "nothing to repeat"},
           {"a\\", "ends too soon"},
           {"a{3,2}", "out of order"},
           {"a{,2}", "write {0,n}"},
           {"[]a]", "at the start of a class"},
           {"(a)\\1", "back-reference"},
           {"(?<=a)b", "look-behind"},
           {"\\bx", "word boundary"},
           {"(?i)a", "inline flag"},
           {"a++", "possessive"},
           {"a\\Z", "the escape \\Z"},
           {"\\p{Script=Greek}", "no general category"},
           {"((?!ab).)*", "look-ahead inside a repeat"},
           {std::string(100000, '('), "nest more than"},
       }) {
    Expressions make;
    EXPECT_THAT(error_of([&, text = source] { parse_regex(make, text); }), HasSubstr(message));
  }
}

TEST(Expressions, CharactersAreTheirUtf8AndNoMore) {
  Expressions make;
  const CodeRanges ranges = {{0x7f, 0x80}, {0x7c1, 0x841}, {0xd7f0, 0xe005}, {0xfffe, 0x11040}};
  const Expr set = make.character_of(ranges);
  for (int32_t code = 0; code < 0x12000; ++code) {
    std::string text;
    append_character(text, code);
    bool is_in = false;
    for (const CodeRange range : ranges) is_in |= code >= range.first && code <= range.last;
    ASSERT_EQ(make.contains(set, text), is_in && (code < 0xd800 || code > 0xdfff)) << code;
  }
  EXPECT_FALSE(make.contains(set, "\xc1\xbf"));
  EXPECT_FALSE(make.contains(set, "\xe0\x9f\x81"));
}

TEST(Expressions, DeepNestingIsRefused) {
  Expressions make;
  Expr set = make.bytes("a");
  for (int i = 0; i < 100000; ++i) set = make.sequence({set, make.bytes("b")});
  EXPECT_THAT(error_of([&] { make.contains(set, "ab"); }), HasSubstr("nests more than"));
}

}  // namespace
}  // namespace puna
