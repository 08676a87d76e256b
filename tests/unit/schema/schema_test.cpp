#include "text/schema/schema.h"

#include "base/json.h"
#include "support/testing.h"
#include "support/tiny_vocabulary.h"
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
      .expect({"0.9999999999999999", "5e-324"}, {"0.99999999999999999", "1e-400", "0.0", "-0"});
  Compiled(R"({"type":"number"})").expect({"1.7976931348623157e308"}, {"1.8e308"});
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
