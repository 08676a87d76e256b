#include "text/jinja/render.h"

#include <random>

#include "base/json.h"
#include "support/testing.h"

namespace puna::jinja {
namespace {

using ::testing::StartsWith;

constexpr Origin kRequest = 1;

MarkedText run(std::string_view source, const OrderedJson& variables = OrderedJson::object(),
               const Limits& limits = {}) {
  const Sandbox sandbox(limits);
  return render(source, Value::from_json(variables, kRequest)).marked();
}

std::string error_in(std::string_view source, const Limits& limits = {}) {
  return error_of([&] { run(source, OrderedJson::object(), limits); });
}

// The output, with the bytes of the request between « and ».
std::string origins(std::string_view source, const OrderedJson& x) {
  MarkedText text = run(source, {{"x", x}});
  for (auto range = text.from_request.rbegin(); range != text.from_request.rend(); ++range) {
    text.bytes.insert(range->end, "»").insert(range->begin, "«");
  }
  return text.bytes;
}

std::string times(int count, std::string_view text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

OrderedJson data_file(const char* name) {
  return parse_ordered_json(read_text(Path(PUNA_TEST_DATA) / "jinja" / name), name);
}

TEST(Render, AgreesWithJinja2) {
  const OrderedJson variables = data_file("variables.json");
  const OrderedJson cases = data_file("expected.json");
  ASSERT_GT(cases.size(), 100);
  for (const OrderedJson& entry : cases) {
    const std::string source = entry.at("template");
    SCOPED_TRACE(source);
    if (entry.contains("error")) {
      EXPECT_THAT(error_of([&] { run(source, variables); }), StartsWith("line 1, column "));
    } else {
      EXPECT_EQ(run(source, variables).bytes, entry.at("output").get<std::string>());
    }
  }
}

TEST(Render, ErrorsGivePlaceAndCause) {
  EXPECT_EQ(error_in("{{ .Question }}"), "line 1, column 4: expected an expression, not '.'");
  EXPECT_EQ(error_in("a\r\n東京 {{ 1 + 'a' }}"), "line 2, column 9: cannot add int and str");
  EXPECT_EQ(error_in("{% macro f() %}\n{{ a.b }}{% endmacro %}\n{{ f() }}"),
            "line 2, column 6: 'a' is undefined");
  EXPECT_EQ(error_in("\n\n {{ raise_exception('no') }}"),
            "line 3, column 5: the template refuses: 'no'");
  EXPECT_EQ(error_in("a {{ b"), "line 1, column 3: this tag is not closed");
}

TEST(Render, NamesWhatItLacks) {
  EXPECT_THAT(error_in("{% include 'a' %}"), HasSubstr("the tag 'include' is not supported"));
  EXPECT_THAT(error_in("{{ 'a'|wordwrap }}"), HasSubstr("the filter 'wordwrap' is not supported"));
  EXPECT_THAT(error_in("{{ 'a'.swapcase() }}"), HasSubstr("no attribute 'swapcase'"));
  EXPECT_THAT(error_in("{{ '{:,}'.format(1) }}"), HasSubstr("the format ',' is not supported"));
  EXPECT_THAT(error_in("{{ 2 ** 63 }}"), HasSubstr("past 64 bits"));
  EXPECT_THAT(error_in("{{ []|select }}"), HasSubstr("printing a generator"));
}

TEST(Origins, FollowEveryStringOperation) {
  EXPECT_EQ(origins("<{{ '[' + x ~ ']' }}>", "a"), "<[«a»]>");
  EXPECT_EQ(origins("{{ ('ab' + x + 'ef')[1:-1] }} {{ ('a' + x)[::-1] }}", "çd"), "b«çd»e «dç»a");
  EXPECT_EQ(origins("{{ (x + 'c,d').split(',')|join('-') }}", "a,b"), "«a»-«b»c-d");
  EXPECT_EQ(origins("{{ x|replace('b', '_') }} {{ 'a_'.replace('_', x) }}", "abc"),
            "«a»_«c» a«abc»");
  EXPECT_EQ(origins("{{ (x + ' b ')|trim }}", " a"), "«a» b");
  EXPECT_EQ(origins("{{ ('ß' + x + 'b')|upper }}", "ß"), "SS«SS»B");
  EXPECT_EQ(origins("{{ '<%3s>' % x }}{{ '<{}>'.format(x) }}", "a"), "<  «a»><«a»>");
  EXPECT_EQ(origins("{{ x % 'b' }}{{ x.format('c') }}", "a%s{}"), "«a»b«{}a%s»c");
  EXPECT_EQ(origins("{{ x|indent(1) }} {{ x|e }}", "<\nb"), "«<»\n «b» «&lt;\nb»");
  EXPECT_EQ(origins("{{ (x + '-') * 2 }}{% for c in x %}{{ c }}.{% endfor %}", "ab"),
            "«ab»-«ab»-«a».«b».");
  EXPECT_EQ(
      origins("{% macro f(a) %}({{ a }}){% endmacro %}{% set s %}{{ f(x) }}{% endset %}{{ s }}",
              "a"),
      "(«a»)");
  EXPECT_EQ(origins("{{ strftime_now(x) }}", "a"), "«a»");
}

TEST(Origins, CoverKeysAndEscapes) {
  const OrderedJson object = {{"k", {"v\n", 1}}};
  EXPECT_EQ(origins("{{ x|tojson }}", object), R"({"«k»": ["«v\n»", 1]})");
  EXPECT_EQ(origins("{{ x }}", object), R"({'«k»': ['«v\n»', 1]})");
  EXPECT_EQ(origins("{% for k, v in x|dictsort %}{{ k }}{% endfor %}", object), "«k»");
  EXPECT_EQ(origins("{% macro f() %}{{ kwargs|first }}{% endmacro %}{{ f(**x) }}", object), "«k»");
}

TEST(Origins, SurviveRandomChainsOfOperations) {
  // The request writes only capitals and the template none, so each byte shows its own origin.
  const std::vector<std::string> steps = {"s + x",
                                          "x ~ s",
                                          "s + 'ab'",
                                          "s[1:]",
                                          "s[:-2]",
                                          "s[::-1]",
                                          "s.split('B')|join('c')",
                                          "s|replace('a', x)",
                                          "s.strip('Aa')",
                                          "s * 2",
                                          "s|tojson",
                                          "[s]|string",
                                          "'<%s>' % s",
                                          "s|list|sort|join",
                                          "s.rpartition('b')[0]",
                                          "t + s",
                                          "t"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string source = "{% set s, t = x + 'a', 'b' %}";
    for (int i = 0; i < 8; ++i) {
      source += "{% set s, t = " + steps[random() % steps.size()] + ", s %}";
    }
    const MarkedText text = run(source + "{{ s }}{{ t }}", {{"x", "ABC"}});
    std::string marked(text.bytes.size(), '0');
    for (const ByteRange& range : text.from_request) {
      for (size_t i = range.begin; i < range.end; ++i) marked.at(i) = '1';
    }
    std::string capitals;
    for (const char byte : text.bytes) capitals += byte >= 'A' && byte <= 'Z' ? '1' : '0';
    ASSERT_EQ(marked, capitals) << source;
  }
}

TEST(Render, KeepsInvalidUtf8) {
  EXPECT_EQ(origins("{{ x|trim|upper }}{{ x|length }}{{ x[-2] }}", "a\xE2\x82 "),
            "«A\xE2\x82»4«\x82»");
}

TEST(Limits, StopNestingAndRecursion) {
  for (const char* opener : {"(", "[", "not ", "-", "f(", "1 if 1 else "}) {
    EXPECT_THAT(error_in(fmt::format("{{{{ {}1 }}}}", times(10'000, opener))),
                HasSubstr("nests deeper"));
  }
  EXPECT_THAT(error_in(times(10'000, "{% if a %}")), HasSubstr("nests deeper"));
  EXPECT_THAT(error_in(fmt::format("{{{{ 1{} }}}}", times(50'000, "+1"))),
              HasSubstr("recurses deeper"));
  EXPECT_THAT(error_in("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
              HasSubstr("recurses deeper"));
}

TEST(Limits, DeepAndCyclicValuesAreFreed) {
  const std::string deep =
      "{% set ns = namespace(a=[], b=[]) %}{% for i in range(50000) %}{% set ns.a, ns.b = [ns.a], "
      "[ns.b] %}{% endfor %}";
  EXPECT_EQ(run(deep + "ok").bytes, "ok");
  for (const char* use :
       {"{{ ns.a }}", "{{ ns.a|tojson }}", "{{ ns.a == ns.b }}", "{{ ns.a < ns.b }}"}) {
    EXPECT_THAT(error_in(deep + use), HasSubstr("recurses deeper"));
  }
  // The leak checker sees these.
  EXPECT_THAT(error_in("{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}"),
              HasSubstr("recurses deeper"));
  EXPECT_EQ(
      run("{% for a in 'ab' %}{% macro f() %}{{ a }}{% endmacro %}{{ f() }}{% endfor %}").bytes,
      "ab");
}

TEST(Limits, StopTimeAndMemory) {
  const Limits small{
      .source_bytes = 1000, .string_bytes = 1 << 20, .memory_bytes = 8 << 20, .steps = 2'000'000};
  EXPECT_THAT(error_in(times(1001, "a"), small), HasSubstr("longer than the limit of 1000 bytes"));
  EXPECT_THAT(error_in("{{ 'a' * 2 ** 62 }}", small), HasSubstr("text past the limit of 1 MiB"));
  EXPECT_THAT(error_in("{{ [1] * 2 ** 62 }}", small),
              HasSubstr("more memory than the limit of 8 MiB"));
  EXPECT_THAT(
      error_in("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
               small),
      HasSubstr("limit of 2000000 steps"));
}

TEST(Limits, AccumulationIsLinear) {
  // Copying at each pass would take hundreds of times more steps.
  const MarkedText text =
      run("{% set ns = namespace(out='', all=[]) %}{% for i in range(10000) %}"
          "{% set ns.out = ns.out + '<' + x ~ '>' %}{% set ns.all = ns.all + [i] %}{% endfor %}"
          "{{ ns.out }}{{ ns.all|length }}",
          {{"x", times(98, "a")}}, {.steps = 2'000'000});
  EXPECT_EQ(text.bytes.size(), 1'000'005);
  EXPECT_EQ(text.from_request.size(), 10'000);
}

}  // namespace
}  // namespace puna::jinja
