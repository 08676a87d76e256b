#include "text/schema/schema.h"

#include <cstring>
#include <random>

#include "base/json.h"
#include "support/testing.h"
#include "support/tiny_vocabulary.h"
#include "text/grammar/budget.h"
#include "text/grammar/matcher.h"

namespace puna {
namespace {

using ::testing::IsEmpty;
using Texts = std::vector<std::string>;

const TokenTrie& tokens() {
  static const Tokenizer kTokenizer = Tokenizer::from_gguf(vocabulary());
  static const TokenTrie kTokens(kTokenizer);
  return kTokens;
}

struct Compiled {
  explicit Compiled(std::string_view text, SchemaOptions options = {}, bool is_raw = false)
      : json(parse_ordered_json(text, "the schema")),
        rules(grammar, json, is_raw ? with_raw_strings(options) : options) {}

  SchemaOptions with_raw_strings(SchemaOptions options) {
    options.raw_strings = RawStrings{grammar.text("<q>"), "<q>"};
    return options;
  }

  void expect(Symbol start, const Texts& admitted, const Texts& rejected) {
    grammar.start = start;
    const Matcher matcher(grammar, tokens());
    const auto admits = [&](std::string_view text) {
      Matcher copy = matcher;
      return copy.take(text) && copy.is_match();
    };
    for (const auto& text : admitted) EXPECT_TRUE(admits(text)) << quote(text) << " in " << json;
    for (const auto& text : rejected) EXPECT_FALSE(admits(text)) << quote(text) << " in " << json;
  }
  void expect(const Texts& admitted, const Texts& rejected) {
    expect(rules.value(), admitted, rejected);
  }

  OrderedJson json;
  Grammar grammar;
  SchemaRules rules;
};

std::string refusal(std::string_view schema) {
  return error_of([&] { Compiled(schema).rules.value(); });
}

TEST(Schema, OneCharacterPastMaxLengthIsRejected) {
  for (const size_t most : {1999, 2000, 2001, 100000}) {
    const auto text = [](size_t size) { return R"({"a":[")" + std::string(size, 'x') + R"("]})"; };
    Compiled(fmt::format(R"({{"properties":{{"a":{{"items":{{"maxLength":{}}}}}}}}})", most))
        .expect({text(most)}, {text(most + 1)});
  }
}

TEST(Schema, LengthsCountCodePoints) {
  Compiled(R"({"minLength":2,"maxLength":2})")
      .expect({R"("é😀")", R"("\ud83d\ude00\n")", R"("\u00e9\/")"},
              {R"("😀")", R"("\ud83d\ude00")", R"("a\ud83d")", "\"a\n\"", "\"a\xff\""});
}

TEST(Schema, PatternsSearchAndSeeThroughEscapes) {
  Compiled(R"({"pattern":"^\\d{3}$"})")
      .expect({R"("123")"}, {R"("12")", R"("1234")", R"("123\n")"});
  Compiled(R"({"pattern":"n","maxLength":2})").expect({R"("\"n")"}, {R"("\n")", R"("aan")"});
}

// Python's \w and \d match more than ASCII.
TEST(Schema, WhatAnyDialectWouldMatchDoesNotPassForAMismatch) {
  Compiled(R"({"not":{"pattern":"\\d"}})").expect({R"("é")"}, {R"("7")", R"("٣")"});
  Compiled(R"({"patternProperties":{"^\\w$":{"type":"null"}}})")
      .expect({R"({"a":null})", R"({"-":1})"}, {R"({"a":1})", R"({"é":1})"});
}

TEST(Schema, Formats) {
  Compiled(R"({"format":"date"})")
      .expect({R"("2000-02-29")", R"("2024-02-29")"}, {R"("1900-02-29")", R"("2023-04-31")"});
  Compiled(R"({"format":"relative-json-pointer"})").expect({R"("100/a~0")"}, {R"("01")"});
  Compiled(R"({"format":"iri"})").expect({R"("http://é.example/ü")"}, {R"("/ü")"});
  Compiled(R"({"format":"mine"})").expect({R"("?")"}, {});
  // A leap second is never written, but it is a time all the same.
  Compiled(R"({"not":{"format":"time"}})").expect({R"("noon")"}, {R"("23:59:60Z")"});
}

TEST(Schema, BoundsHoldAfterRounding) {
  Compiled(R"({"maximum":2.5})").expect({"2", "2.5", "2.50", "-1e9"}, {"3", "2.51", "1e1", "02"});
  Compiled(R"({"exclusiveMinimum":0,"exclusiveMaximum":1})")
      .expect({"0.9999999999999999", "0.000000000000000000000000000001"},
              {"0.99999999999999999", "1e-400", "0.0", "-0"});
  Compiled(R"({"type":"number"})").expect({"1.7976931348623157e308"}, {"1.8e308"});
}

TEST(Schema, NumbersOfAnyLengthAreExact) {
  Compiled(R"({"type":"integer","enum":[123456789012345678901]})")
      .expect({"123456789012345678901"}, {"123456789012345683968", "123456789012345678900"});
  Compiled(R"({"const":[-0.12345678901234567890123]})")
      .expect({"[-0.12345678901234567890123]"}, {"[-0.12345678901234568]"});
  Compiled(R"({"type":"integer","exclusiveMinimum":99999999999999999999999999,
                                "maximum":100000000000000000000000001})")
      .expect({"100000000000000000000000000", "100000000000000000000000001"},
              {"99999999999999999999999999", "100000000000000000000000002"});
  Compiled(R"({"maximum":0.10000000000000000001})")
      .expect({"0.10000000000000000001"}, {"0.10000000000000000002"});
  Compiled(R"({"const":1.2345678901234567e20})")
      .expect({"123456789012345670000"}, {"123456789012345667584"});
  Compiled(R"({"uniqueItems":true,"items":{"enum":[18446744073709551616,18446744073709551617]}})")
      .expect({"[18446744073709551617,18446744073709551616]"},
              {"[18446744073709551616,18446744073709551616]"});
  Compiled(R"({"type":"integer","multipleOf":3})")
      .expect({"30000000000000000000003"}, {"30000000000000000000004"});
  Compiled(R"({"type":"number"})").expect({std::string(78, '9'), "3." + std::string(50, '1')}, {});
  Compiled(R"({"minimum":-1.7976931348623157e308,"maximum":1.7976931348623157e308})")
      .expect({"17976931348623157" + std::string(292, '0'), "-1.7976931348623157e308"},
              {"17976931348623158" + std::string(292, '0')});
  Compiled(R"({"const":1e-400})").expect({"0." + std::string(399, '0') + "1"}, {"0", "0.0"});
  EXPECT_THAT(refusal(R"({"const":1e-401})"), HasSubstr("400 digits"));
}

// The bounds and values are counts of hundredths, so that integers are the reference.
TEST(Schema, ABoundedNumberStartsOnlyAsOneInRangeDoes) {
  const auto plain = [](int value) {
    return fmt::format("{}{}.{:02}", value < 0 ? "-" : "", abs(value) / 100, abs(value) % 100);
  };
  std::mt19937 random(18);
  for (int round = 0; round < 60; ++round) {
    const int scale = std::array{1, 10, 100}[random() % 3];
    const int low = (int(random() % 40) - 15) * scale;
    const int high = low + int(random() % 25) * scale;
    Compiled compiled(
        fmt::format(R"({{"type":"number","minimum":{},"maximum":{}}})", plain(low), plain(high)));
    SCOPED_TRACE(compiled.json.dump());
    compiled.grammar.start = compiled.rules.value();
    const Matcher start(compiled.grammar, tokens());
    std::set<std::string> starts;
    for (int value = low; value <= high; ++value) {
      for (size_t size = 1; size <= plain(value).size(); ++size) {
        starts.insert(plain(value).substr(0, size));
      }
    }
    // Every start of up to two decimals, and whatever an exponent could make of it.
    const std::function<void(const Matcher&, const std::string&)> visit =
        [&](const Matcher& matcher, const std::string& text) {
          const bool is_full = text.size() > 2 && text[text.size() - 3] == '.';
          ASSERT_TRUE(!is_full || matcher.is_match()) << text;
          for (const char next : std::string_view(is_full ? "" : "-.0123456789")) {
            const std::string longer = text + next;
            if (longer.starts_with("-0") && low < 0 && high >= 0) continue;  // -0 is in range
            Matcher copy = matcher;
            const bool is_taken = copy.take(std::string_view(&next, 1));
            ASSERT_EQ(is_taken, starts.contains(longer)) << longer;
            if (is_taken && (longer.size() < 3 || random() % 4 == 0)) visit(copy, longer);
          }
        };
    visit(start, "");
  }
  Compiled(R"({"minimum":0,"maximum":1})").expect({"1e-5", "0.8"}, {"8e-1", "8.0e-0100"});
  Compiled(R"({"minimum":10,"maximum":20})").expect({"15"}, {"1.5e1"});
  Compiled(R"({"minimum":0})").expect({"8e-1", "6.02e23"}, {});
}

// A oneOf of `count` alternatives, in each of which {0} stands for its index.
std::string one_of(int count, std::string_view alternative) {
  std::string text = R"({"oneOf":[)";
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(alternative), i) + ",";
  text.pop_back();
  return text + "]}";
}

TEST(Schema, AOneOfOfConstsTakesLinearWork) {
  Compiled texts(one_of(10000, R"({{"const":"v{0}","title":"V{0}"}})"));
  texts.expect({R"("v0")", R"("v9999")"}, {R"("v10000")"});
  EXPECT_LT(WorkBudget::kSchemaSteps - texts.grammar.budget().left_for_schemas(), 100 * 10000);
  for (const char* alternative : {R"({{"const":{}}})", R"({{"type":"number","enum":[{}.5]}})"}) {
    Compiled numbers(one_of(10000, alternative), {.relaxes = true});
    numbers.expect({std::strchr(alternative, '5') ? "9999.5" : "9999"}, {"10000", "10000.5"});
    EXPECT_THAT(numbers.rules.relaxed(), IsEmpty());
  }
}

TEST(Schema, AValueThatTwoAlternativesListIsInNeither) {
  Compiled(R"({"oneOf":[{"enum":[1,"a",{"x":1,"y":2}]},{"const":1.0},{"const":{"y":2,"x":1}},
                        {"const":"b"},{"const":"cc"},{"type":"string","minLength":2}]})")
      .expect({R"("a")", R"("b")", R"("dd")"},
              {"1", "1.0", R"("cc")", R"({"x":1,"y":2})", R"({"y":2,"x":1})"});
}

TEST(Schema, ASpentBudgetIsNoOverlap) {
  EXPECT_THAT(refusal(one_of(3000, R"({{"type":"integer","minimum":{0},"maximum":{0}}})")),
              HasSubstr("#/oneOf: the schema takes too much work"));
  EXPECT_THAT(refusal(one_of(1001, R"({{"const":[{}]}})")), HasSubstr("too many alternatives"));
}

TEST(Schema, AGrammarsSchemasShareABudgetAndACancelFlag) {
  const OrderedJson json = parse_ordered_json(one_of(500, R"({{"const":{}}})"), "");
  Grammar grammar;
  grammar.budget().spend_on_schemas(WorkBudget::kSchemaSteps);
  EXPECT_THAT(error_of([&] { SchemaRules(grammar, json).value(); }), HasSubstr("together"));
  SchemaRules relaxed(grammar, json, {.relaxes = true});
  relaxed.value();
  EXPECT_THAT(relaxed.relaxed(), ElementsAre(HasSubstr("together")));
  const std::atomic<bool> cancel = true;
  grammar.budget().heed(&cancel);
  EXPECT_THAT(error_of([&] { SchemaRules(grammar, json, {.relaxes = true}).value(); }),
              HasSubstr("cancelled"));
}

TEST(Schema, MultiplesAreDecimal) {
  Compiled(R"({"multipleOf":0.01})").expect({"0.07", "19.990", "3"}, {"0.075"});
  Compiled(R"({"type":"integer","multipleOf":86400})").expect({"-259200", "0"}, {"259300"});
}

TEST(Schema, UniqueItems) {
  Compiled(R"({"uniqueItems":true,"items":{"type":"integer","minimum":1,"maximum":3}})")
      .expect({"[]", "[3,1,2]"}, {"[1,1]", "[1,2,1]"});
}

TEST(Schema, WhiteSpaceIsBounded) {
  Compiled("true").expect({R"({"a":[1,2]})", R"({"a": [1, 2]})", "{\n  \"a\": [\n    1\n  ]\n}"},
                          {" 1", "1 ", "[  1]", "[\n\n1]", "[\n" + std::string(81, ' ') + "1]"});
}

TEST(Schema, AnOtherKeyCannotSpellADeclaredOne) {
  Compiled(R"({"properties":{"a/\n":{"type":"null"}}})")
      .expect({R"({"a/\n":null,"a":1})"}, {R"({"a/\n":1})", R"({"\u0061/\n":1})", R"({"a\/\n":1})",
                                           R"({"a/\u000a":1})", R"({"a/\n":null,"a/\n":1})"});
}

TEST(Schema, ARepeatedKeyNeitherCountsNorUndoesAnother) {
  Compiled(R"({"properties":{"a":{}},"minProperties":2})")
      .expect({R"({"a":1,"b":1})"}, {R"({"b":1,"b":1})"});
  Compiled(R"({"not":{"additionalProperties":{"type":"null"}}})")
      .expect({R"({"b":null,"c":1})"}, {R"({"b":1,"b":null})"});
}

TEST(Schema, Order) {
  const char* schema = R"({"required":["a"],"properties":{"b":{},"a":{}}})";
  Compiled(schema).expect({R"({"b":1,"a":1})"}, {R"({"a":1,"b":1})"});
  Compiled(schema, {.any_order = true})
      .expect({R"({"b":1,"a":1})", R"({"a":1,"b":1})"}, {R"({"b":1})", R"({"a":1,"a":1})"});
}

TEST(Schema, OpenApi) {
  Compiled(R"({"type":"integer","nullable":true})").expect({"null", "1"}, {"true"});
  Compiled(R"({"discriminator":{"propertyName":"k"},"anyOf":[{"properties":{"k":{"const":1}}}]})")
      .expect({R"({"k":1})"}, {"{}"});
}

TEST(Schema, RawStrings) {
  Compiled(R"({"properties":{"z":{"enum":["a\"b"]},"B":{},"a":{"maxLength":4}}})", {}, true)
      .expect({"{a:<q>\"\n\\<q>,B:{k:[1,null]},z:<q>a\"b<q>}"},
              {"{a:<q><q><q>}", "{a: 1}", R"({a:"x"})", "{z:<q>b<q>}", "{a:<q>12345<q>}"});
}

TEST(Schema, ObjectLeavesOutOtherTypes) {
  Compiled compiled(R"({"required":["a"]})");
  compiled.expect(compiled.rules.object(), {R"({"a":1})"}, {"1", "{}"});
}

TEST(Schema, Properties) {
  Compiled compiled(R"({"required":["b"],"allOf":[{"properties":{"never":false,
      "a":{"type":"string","pattern":"^\"+$"},"b":{"type":["integer","null"]}}}]})");
  const auto properties = compiled.rules.properties();
  ASSERT_EQ(properties.size(), 2);
  EXPECT_EQ(properties[0].name, "a");
  EXPECT_FALSE(properties[0].is_required || properties[0].others);
  compiled.expect(compiled.grammar.text(properties[0].strings), {"\"\""}, {"\\\"", ""});
  EXPECT_TRUE(properties[1].is_required);
  EXPECT_TRUE(compiled.grammar.expressions.is_empty(properties[1].strings));
  compiled.expect(properties[1].others.value(), {"1", "null"}, {"1.5"});
}

TEST(Schema, PropertiesThatAreTiedTogetherAreRefusedOrRelaxed) {
  for (const std::string tie : {R"("anyOf":[{"required":["a"]},{"required":["b"]}])",
                                R"("maxProperties":1)", R"("minProperties":1)"}) {
    const std::string schema = R"({"properties":{"a":{},"b":{}},)" + tie + "}";
    EXPECT_THAT(error_of([&] { Compiled(schema).rules.properties(); }), HasSubstr("ties"));
    Compiled relaxed(schema, {.relaxes = true});
    const auto properties = relaxed.rules.properties();
    ASSERT_EQ(properties.size(), 2);
    EXPECT_FALSE(properties[0].is_required || properties[1].is_required);
    EXPECT_THAT(relaxed.rules.relaxed(), ElementsAre(HasSubstr("ties")));
  }
}

TEST(Schema, WhatIsRefusedByNameCanBeRelaxed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"pattern":"^(a$"})", "/a/pattern"},
      {R"({"not":{"pattern":"(a)\\1"}})", "/a/not/pattern"},
      {R"({"uniqueItems":true})", "/a/uniqueItems"},
      {R"({"type":"str"})", "/a/type"},
      {R"({"minLength":-1})", "/a/minLength"},
      {R"({"multipleOf":0})", "/a/multipleOf"},
      {R"({"format":"regex"})", "/a/format"},
      {R"({"$dynamicRef":"#x"})", "/a/$dynamicRef"},
      {R"({"$ref":"other.json"})", "nothing is fetched"},
      {R"({"$ref":"#/$defs/absent"})", "points to nothing"},
      {R"({"$ref":"#/properties/a"})", "leads back"},
      {"7", "must be an object or a boolean"},
  };
  for (const auto& [inner, reason] : cases) {
    const std::string schema = R"({"properties":{"a":)" + inner + R"(,"b":{"type":"null"}}})";
    EXPECT_THAT(refusal(schema), HasSubstr(reason));
    Compiled relaxed(schema, {.relaxes = true});
    relaxed.expect({R"({"a":"x"})", R"({"a":[1,1]})"}, {R"({"b":1})"});
    EXPECT_THAT(relaxed.rules.relaxed(), ElementsAre(HasSubstr(reason)));
  }
}

TEST(Schema, WhatIsNeverReachedIsNotRefused) {
  Compiled compiled(R"({"type":"null","uniqueItems":true,"$defs":{"a":{"type":7}},"x-mine":[]})");
  compiled.expect({"null"}, {"[]"});
  EXPECT_THAT(compiled.rules.relaxed(), IsEmpty());
}

TEST(Schema, OneThatAdmitsNothingIsRefusedOrRelaxed) {
  for (const char* schema :
       {"false", R"({"type":"integer","minimum":1.2,"maximum":1.8})",
        R"({"type":"object","required":["a"],"properties":{"a":{"$ref":"#"}}})"}) {
    EXPECT_THAT(refusal(schema), HasSubstr("admits no value"));
    Compiled relaxed(schema, {.relaxes = true});
    relaxed.expect(relaxed.rules.object(), {"{}"}, {"1"});
  }
}

TEST(Schema, WorkAndDepthAreBounded) {
  const auto chain = [](int length, std::string_view link) {
    std::string text = R"({"$ref":"#/$defs/0","$defs":[)";
    for (int i = 1; i <= length; ++i) {
      text += fmt::format(fmt::runtime(link), fmt::format(R"({{"$ref":"#/$defs/{}"}})", i));
    }
    return text + "{}]}";
  };
  EXPECT_THAT(refusal(chain(5000, R"({{"not":{}}},)")), HasSubstr("too deeply"));
  const std::string doubling = chain(40, R"({{"allOf":[{0},{0}]}},)");
  EXPECT_THAT(refusal(doubling), HasSubstr("too much work"));
  Compiled(chain(5000, R"({{"type":"array","items":{}}},)")).expect({"[[[]]]"}, {"[[1]]"});
}

TEST(Schema, APatternPastTheGrammarsBudgetIsRelaxed) {
  Compiled relaxed(R"({"type":"string","allOf":[{"pattern":"a.{30}$"},{"pattern":"b.{30}$"}]})",
                   {.relaxes = true});
  relaxed.expect({R"("x")"}, {"1"});
  EXPECT_THAT(relaxed.rules.relaxed(), ElementsAre(HasSubstr("0/pattern"), HasSubstr("1/pattern")));
}

}  // namespace
}  // namespace puna
