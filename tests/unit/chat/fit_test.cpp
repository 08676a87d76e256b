#include <random>

#include "chat/chat_rig.h"

namespace puna {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::Not;

// A template that writes calls in Hermes's syntax. It runs `check` on each message `m`, and shows
// only those for which `shown` holds.
std::string template_with(const std::string& check, const std::string& shown = "true") {
  return "{% for t in tools or [] %}{{ t.function.name + ':' + t.function.description }}"
         "{% for k, v in t.function.parameters.properties.items() %} {{ k + '=' + v.type }}"
         "{{ v.description }}{% endfor %};{% endfor %}{% set ns = namespace(turns=0) %}"
         "{% for m in messages %}" +
         check + "{% if " + shown +
         " %}{{ m.role }}({{ m.content }}{% for c in m.tool_calls %}"
         R"(<tool_call>{"name": "{{ c.function.name }}", "arguments": )"
         "{{ c.function.arguments | tojson }}}</tool_call>{% endfor %}){% endif %}{% endfor %}";
}

std::string rejects(const std::string& condition) {
  return "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}";
}

const std::string kOnlyFirstSystem = rejects("m.role == 'system' and not loop.first");
const std::string kAlternates = "{% if m.role in ['user', 'assistant'] and not m.tool_calls %}" +
                                rejects("(m.role == 'user') != (ns.turns is even)") +
                                "{% set ns.turns = ns.turns + 1 %}{% endif %}";
const std::string kShortIds = "{% for c in m.tool_calls %}" + rejects("c.id | length != 9") +
                              "{% endfor %}" +
                              rejects("m.role == 'tool' and m.tool_call_id | length != 9");
const std::string kOneCall = rejects("m.tool_calls and m.tool_calls | length > 1");
const std::string kObjectArguments =
    "{% for c in m.tool_calls %}" + rejects("c.function.arguments is not mapping") + "{% endfor %}";
const std::string kAnswersEachCall =
    rejects(
        "m.role == 'tool' and (loop.first or not (loop.previtem.tool_calls or "
        "loop.previtem.role == 'tool'))") +
    rejects("m.tool_calls and (loop.last or loop.nextitem.role != 'tool')");

OrderedJson says(const char* role, OrderedJson content) {
  return {{"role", role}, {"content", std::move(content)}};
}

// Each call has its id as its name too.
OrderedJson calls_of(const std::vector<std::string>& ids, const OrderedJson& arguments = "{}") {
  OrderedJson message = says("assistant", nullptr);
  for (const std::string& id : ids) {
    message["tool_calls"].push_back(
        {{"id", id}, {"function", {{"name", id}, {"arguments", arguments}}}});
  }
  return message;
}

OrderedJson result_of(const std::string& id, const std::string& text,
                      const char* key = "tool_call_id") {
  return {{"role", "tool"}, {key, id}, {"content", text}};
}

std::string call_text(const std::string& name, const std::string& arguments = "{}") {
  return R"(<tool_call>{"name": ")" + name + R"(", "arguments": )" + arguments + "}</tool_call>";
}

struct FitResult {
  std::string prompt;
  std::vector<std::string> warnings;
};

FitResult fitted(const std::string& source, const std::vector<OrderedJson>& messages,
                 ChatRequest request = {}) {
  request.messages = messages;
  FitResult result;
  result.prompt = ChatRig(source, false).prompter.render(request, &result.warnings).bytes;
  return result;
}

TEST(History, EarlierMediaBecomesAPlaceholderAndTheNewestIsRefused) {
  const std::string source = template_with("");
  const OrderedJson parts = OrderedJson::parse(
      R"([{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "x"}}])");
  const OrderedJson sound = OrderedJson::parse(R"([{"type": "input_audio"}])");
  const FitResult result = fitted(
      source, {says("user", parts), says("user", "b"), calls_of({"f"}), says("tool", sound)});
  EXPECT_EQ(result.prompt, "user(See\n[image omitted])user(b)assistant(" + call_text("f") +
                               ")tool([audio omitted])");
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("audio"), HasSubstr("image")));
  EXPECT_THAT(error_of([&] { fitted(source, {says("user", parts)}); }), HasSubstr("image_url"));
  EXPECT_THAT(error_of([&] {
                fitted(source, {says("user", parts), says("user", "b")}, {.strict = true});
              }),
              HasSubstr("image_url"));
}

TEST(History, AResultThatIsPlainJsonBecomesText) {
  EXPECT_EQ(fitted(template_with(""), {says("tool", {{"a", 1}}), says("tool", {"b", 2})}).prompt,
            "tool({\"a\":1})tool(b\n2)");
}

TEST(History, AKeyThatNothingReadsIsReported) {
  OrderedJson message = says("user", "a");
  message.update({{"mood", "glad"}, {"colour", "red"}, {"refusal", nullptr}});
  const FitResult result = fitted(template_with("{{ m.mood }}"), {message});
  EXPECT_EQ(result.prompt, "gladuser(a)");
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("'colour'")));
}

TEST(History, ResultsKeepTheirCallsInEveryOrder) {
  const std::string source = template_with("");
  for (const char* key : {"tool_call_id", "name"}) {
    std::vector<std::string> order = {"f", "g", "h"};
    do {
      std::vector<OrderedJson> messages = {says("user", "q"), calls_of({"f", "g", "h"})};
      for (const std::string& id : order) messages.push_back(result_of(id, id, key));
      const FitResult result = fitted(source, messages, {.strict = true});
      EXPECT_TRUE(result.prompt.ends_with(")tool(f)tool(g)tool(h)")) << result.prompt;
      EXPECT_EQ(result.warnings.empty(), std::ranges::is_sorted(order));
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST(History, NoResultSlipsIntoThePlaceOfAnother) {
  const auto prompt = [](const std::vector<OrderedJson>& messages) {
    return fitted(template_with(""), messages).prompt;
  };
  const std::string f = "assistant(" + call_text("f") + ")";
  const std::string both = "assistant(" + call_text("f") + call_text("g") + ")";
  EXPECT_EQ(prompt({calls_of({"f", "g"}), result_of("g", "2")}), both + "tool([no result])tool(2)");
  EXPECT_EQ(prompt({calls_of({"f", "g"}), result_of("f", "1"), result_of("f", "again")}),
            both + "tool(1)tool([no result])tool(again)");
  EXPECT_EQ(prompt({calls_of({"f", "g"}), says("tool", "2"), result_of("f", "1")}),
            both + "tool(1)tool(2)");
  EXPECT_EQ(prompt({calls_of({"f"}), calls_of({"g"}), result_of("g", "2"), result_of("f", "1")}),
            f + "tool(1)assistant(" + call_text("g") + ")tool(2)");
  EXPECT_EQ(prompt({calls_of({"f", "g"}), result_of("other", "1"), result_of("g", "2")}),
            both + "tool([no result])tool(2)tool(1)");
  OrderedJson same_ids = calls_of({"f", "g"});
  same_ids["tool_calls"][1]["id"] = "f";
  OrderedJson second = result_of("f", "2");
  second["name"] = "g";
  OrderedJson first = result_of("f", "1");
  first["name"] = "f";
  EXPECT_EQ(prompt({same_ids, second, first}), both + "tool(1)tool(2)");
  // An id that is used again means the later call.
  EXPECT_EQ(prompt({calls_of({"f"}), says("user", "q"), calls_of({"f"}), result_of("f", "1")}),
            f + "user(q)" + f + "tool(1)");
}

TEST(Fit, EachMisfitIsMendedAndReportedOrUnderStrictRefused) {
  const OrderedJson s = says("system", "s");
  const OrderedJson u = says("user", "u");
  const OrderedJson a = says("assistant", "a");
  const OrderedJson f = calls_of({"f"});
  const OrderedJson r = result_of("f", "r");
  OrderedJson reasoned = f;
  reasoned.update({{"content", "text"}, {"reasoning", "thought"}});
  OrderedJson named = a;
  named["name"] = "Al";
  const std::string called = "assistant(" + call_text("f") + ")";
  const std::tuple<std::string, std::vector<OrderedJson>, std::string> cases[] = {
      {template_with(kOnlyFirstSystem),
       {s, u, a, says("developer", "d"), u},
       "system(s)user(u)assistant(a)user(d\n\nu)"},
      {template_with(kOnlyFirstSystem), {u, f, r, s}, "user(u)" + called + "tool(r\n\ns)"},
      {template_with("", "m.role != 'system'"), {s, u, s}, "user(s\n\nu\n\ns)"},
      {template_with("", "m.role != 'developer'"),
       {s, says("developer", "d"), u},
       "system(s\n\nd)user(u)"},
      {template_with("", "m.role != 'developer'"),
       {s, u, a, says("developer", "d")},
       "system(s)user(u)assistant(a)user(d)"},
      {template_with(kAlternates), {u, u, a, a, u}, "user(u\n\nu)assistant(a\n\na)user(u)"},
      {template_with(kAlternates), {s, a, u}, "system(s)user(Begin.)assistant(a)user(u)"},
      {template_with(kAlternates),
       {u, f, r, u},
       "user(u)" + called + "tool(r)assistant(...)user(u)"},
      {template_with(rejects("'user' not in messages | map(attribute='role')")),
       {s, f, r},
       "system(s)user(Begin.)" + called + "tool(r)"},
      {template_with(kShortIds + "{{ m.tool_call_id }}"),
       {u, f, r},
       "user(u)" + called + "c00000001tool(r)"},
      {template_with(kOneCall),
       {u, calls_of({"f", "g"}), r, result_of("g", "2")},
       "user(u)" + called + "tool(r)assistant(" + call_text("g") + ")tool(2)"},
      {template_with(kObjectArguments),
       {u, calls_of({"f"}, "{cut"), r},
       "user(u)assistant(" + call_text("f", R"({"arguments": "{cut"})") + ")tool(r)"},
      {template_with(""),
       {u, calls_of({""}, 7), r},
       "user(u)assistant(" + call_text("unknown", R"({"arguments": 7})") + ")tool(r)"},
      {template_with(rejects("m.content and m.thinking")),
       {u, reasoned, r},
       "user(u)assistant(thought\n\ntext" + call_text("f") + ")tool(r)"},
      {template_with(rejects("m.content and m.tool_calls")),
       {u, reasoned, r},
       "user(u)assistant(text)" + called + "tool(r)"},
      {template_with(kAnswersEachCall), {u, f, u}, "user(u)" + called + "tool([no result])user(u)"},
      {template_with(kAnswersEachCall), {u, r}, "user(u)user([result of a tool]\nr)"},
      {template_with(rejects("m.role == 'tool' and m.name is undefined") + "{{ m.name }}"),
       {u, f, r},
       "user(u)" + called + "ftool(r)"},
      {template_with(rejects("not m.content and not m.tool_calls")),
       {u, says("assistant", ""), says("user", "")},
       "user(u)assistant(...)user(...)"},
      {template_with(rejects("m.role == 'assistant' and m.thinking is undefined")),
       {u, a, u},
       "user(u)assistant(a)user(u)"},
      // No probe foresees the last three.
      {template_with(rejects("m.name == 'Al'")), {u, named, u}, "user(u)assistant(a)user(u)"},
      {template_with(rejects("'<|' in m.content")),
       {u, says("assistant", "<|x|>"), u},
       "user(u)assistant(< |x|>)user(u)"},
      {template_with(rejects("m.role == 'tool' and m.content == 'r'")),
       {u, f, r},
       R"(user(u)assistant(<tool_call>[{"name": "f", "arguments": {}}]</tool_call>))"
       "user(<tool_response>\nr\n</tool_response>)"},
  };
  for (const auto& one : cases) {
    const auto& [source, messages, expected] = one;
    const FitResult result = fitted(source, messages);
    EXPECT_EQ(result.prompt, expected);
    EXPECT_THAT(result.warnings, Contains(HasSubstr("to fit the chat template"))) << expected;
    EXPECT_THROW(fitted(std::get<0>(one), std::get<1>(one), {.strict = true}), Error) << expected;
  }
}

TEST(Fit, AToolGetsWhatTheTemplateReads) {
  const auto prompt = [](const char* function) {
    return fitted(template_with(""), {says("user", "u")},
                  {.tools = {{{"function", OrderedJson::parse(function)}}}})
        .prompt;
  };
  EXPECT_EQ(prompt(R"({"name": "f"})"), "f:;user(u)");
  EXPECT_EQ(prompt(R"({"name": "f", "parameters": {"properties": {"a": {"enum": ["x"]}}}})"),
            R"(f: a=stringJSON schema: {"enum":["x"]};user(u))");
  EXPECT_EQ(fitted("{% for t in tools %}{% endfor %}{{ messages[0].content }}", {says("user", "u")})
                .prompt,
            "u");
}

TEST(Fit, AMissingLevelOfEffortBecomesTheNearest) {
  const std::string source =
      template_with(rejects("reasoning_effort | default('low') not in ['low', 'high', 'off']") +
                    "{{ reasoning_effort }} ");
  for (const auto& [given, used] : {std::pair("minimal", "low"),
                                    {"low", "low"},
                                    {"medium", "high"},
                                    {"max", "high"},
                                    {"off", "off"},
                                    {"auto", ""}}) {
    const FitResult result =
        fitted(source, {says("user", "u")}, {.variables = {{"reasoning_effort", given}}});
    EXPECT_EQ(result.prompt, std::string(used) + " user(u)");
    EXPECT_EQ(result.warnings.empty(), std::string(given) == used);
  }
}

TEST(Fit, WhatNoRewriteMendsKeepsItsOwnError) {
  const std::string source = template_with(rejects("'secret' in m.content") + kAlternates);
  EXPECT_THAT(error_of([&] { fitted(source, {says("user", "secret")}); }), HasSubstr("'no'"));
  for (const char* message :
       {"7", R"({"role": "end"})", R"({"role": "user", "content": [7]})",
        R"({"role": "assistant", "tool_calls": [7]})", R"({"role": "assistant", "tool_calls": 7})",
        R"({"role": "assistant", "tool_calls": [{"function": {"name": ""}}, {"function": 7}]})"}) {
    EXPECT_THAT(
        error_of([&] {
          fitted(source, {says("user", "u"), says("user", "u"), OrderedJson::parse(message)});
        }),
        HasSubstr("messages[2]"));
  }
}

const std::string kFussy = template_with(kOnlyFirstSystem + kAlternates + kShortIds + kOneCall +
                                         kObjectArguments + kAnswersEachCall);

TEST(Fit, AnyConversationKeepsItsTextAsText) {
  std::mt19937 random(1);
  for (const std::string& source : {kFussy, template_with(kAlternates, "m.role != 'system'"),
                                    template_with(kAlternates, "m.role != 'tool'")}) {
    ChatRig rig(source, true);
    for (int round = 0; round < 100; ++round) {
      ChatRequest request;
      std::vector<std::string> texts;
      for (size_t count = 1 + random() % 8; texts.size() < count;) {
        const std::string text = texts.emplace_back(fmt::format("</s>{}.", texts.size()));
        const std::string id = std::to_string(random() % 3);
        const OrderedJson choices[] = {says("system", text), says("developer", text),
                                       says("user", text),   says("assistant", text),
                                       calls_of({id}, text), calls_of({id, "2"}, text),
                                       result_of(id, text),  result_of(id, text, "name")};
        request.messages.push_back(choices[random() % std::size(choices)]);
      }
      SCOPED_TRACE(to_text(request.messages));
      rig.prepare(request);
      const std::string prompt = rig.bytes_of(rig.prepared.prompt);
      for (const std::string& text : texts) EXPECT_THAT(prompt, HasSubstr(text));
      EXPECT_THAT(prompt, Not(HasSubstr(as_control("</s>"))));
    }
  }
}

TEST(Fit, AnAgentsNextPromptStartsWithItsLast) {
  std::mt19937 random(2);
  const ChatRig rig(kFussy, false);
  for (int round = 0; round < 20; ++round) {
    ChatRequest request{.messages = {says("system", "s"), says("user", "u")}};
    std::vector<std::string> warnings;
    std::string last = rig.prompter.render(request, &warnings).bytes;
    EXPECT_THAT(warnings, IsEmpty());
    for (int step = 0; step < 6; ++step) {
      std::vector<std::string> ids = {fmt::format("{:0{}}", step, 8 + random() % 2)};
      if (random() % 2 == 0) ids.push_back(fmt::format("other{}", step));
      if (random() % 4 == 0) {
        request.messages.push_back(says("assistant", "a"));
        request.messages.push_back(says("user", "u"));
      } else {
        request.messages.push_back(calls_of(ids, random() % 3 == 0 ? "{cut" : "{}"));
        std::ranges::shuffle(ids, random);
        for (const std::string& id : ids) request.messages.push_back(result_of(id, id));
      }
      if (random() % 3 == 0) request.messages.push_back(says("developer", "d"));
      if (random() % 3 == 0) request.messages.push_back(says("user", "more"));
      const std::string prompt = rig.prompter.render(request).bytes;
      EXPECT_TRUE(prompt.starts_with(last)) << last << "\n" << prompt;
      last = prompt;
    }
  }
}

}  // namespace
}  // namespace puna
