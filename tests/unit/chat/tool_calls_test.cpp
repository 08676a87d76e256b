// Every syntax, on what its real template wrote.
#include <random>

#include "chat/chat_rig.h"

namespace puna {
namespace {

using Kind = ReplyPart::Kind;
using Choice = ChatRequest::ToolChoice;

const OrderedJson& recorded() {
  static const OrderedJson kAll =
      parse_ordered_json(read_text(PUNA_TEST_DATA "/tool_calls.json"), "");
  return kAll;
}

// A template that writes a call as the real one does.
std::string template_like(const OrderedJson& real) {
  std::string call = real["outline"];
  call.replace(call.find("NAME"), 4, "{{ c.function.name }}");
  call.replace(call.find("VALUE"), 5, "{{ c.function.arguments.key }}");
  const char* hint = real["syntax"] == "Harmony" ? "{# <|channel|>final<|message|> #}" : "";
  return hint +
         std::string(
             "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls "
             "%}") +
         call + "{% endfor %}</s>{% endfor %}";
}

Json calls_in(const ReplyParts& parts) {
  Json calls = Json::array();
  for (const ReplyPart& part : parts) {
    if (part.kind == Kind::call) calls.push_back(Json::array({part.text}));
    if (part.kind == Kind::arguments) calls.back().push_back(Json::parse(part.text));
  }
  return calls;
}

class EverySyntax : public ::testing::TestWithParam<std::tuple<size_t, bool>> {
 protected:
  const OrderedJson& real = recorded()["cases"][std::get<0>(GetParam())];
  ChatRig rig{template_like(real), std::get<1>(GetParam())};
  ChatRequest request{.tools = recorded()["tools"]};
};

TEST_P(EverySyntax, IsRecognisedAndGivesBackItsCalls) {
  ASSERT_EQ(rig.prompter.call_syntax_name(), real["syntax"].get<std::string>());
  for (const OrderedJson& reply : real["replies"]) {
    rig.prepare(request);
    const ReplyParts parts = rig.parse(reply["text"]);
    EXPECT_EQ(calls_in(parts), Json(reply["calls"]));
    EXPECT_EQ(parts.size(), 2 * reply["calls"].size());
    EXPECT_TRUE(rig.admits(reply["text"]));
  }
}

TEST_P(EverySyntax, ACutReplyIsTheStartOfTheWholeOne) {
  rig.prepare(request);
  const std::string bytes =
      rig.bytes_of(rig.tokenizer.encode_chat({real["replies"][0]["text"], {}}));
  const ReplyParts whole = rig.parse_bytes(bytes, 0, bytes.size());
  for (size_t size = 1; size < bytes.size(); ++size) {
    const ReplyParts cut = rig.parse_bytes(bytes.substr(0, size), 0, size);
    ASSERT_EQ(rig.parse_bytes(bytes.substr(0, size), 0, 1), cut);
    if (cut.empty() || cut[0].kind == Kind::text) continue;
    for (size_t i = 0; i < cut.size(); ++i)
      ASSERT_THAT(whole.at(i).text, ::testing::StartsWith(cut[i].text));
  }
}

TEST_P(EverySyntax, TheChoiceOfToolsIsEnforced) {
  const std::string text = real["syntax"] == "Harmony" ? "<|channel|>final<|message|>Hi" : "Hi";
  const std::string calls = real["replies"][0]["text"];
  const auto admitted = [&] {
    rig.prepare(request);
    return std::pair(rig.admits(text), rig.admits(calls));
  };
  EXPECT_EQ(admitted(), std::pair(true, true));
  request.tool_choice = Choice::none;
  EXPECT_EQ(admitted(), std::pair(true, false));
  request.tool_choice = Choice::required;
  EXPECT_EQ(admitted(), std::pair(false, true));
  request.parallel_calls = false;
  EXPECT_EQ(admitted(), std::pair(false, real["replies"][0]["calls"].size() == 1));
  request.parallel_calls = true;
  request.chosen_tools = {"get"};
  EXPECT_EQ(admitted(), std::pair(false, false));
}

TEST_P(EverySyntax, ToolChoiceNoneShowsNoToolsAndAdmitsNoMarkup) {
  const std::string text = real["syntax"] == "Harmony" ? "<|channel|>final<|message|>Hi " : "Hi ";
  request.tool_choice = Choice::none;
  rig.prepare(request);
  EXPECT_THAT(rig.tokenizer.decode(rig.prepared.prompt), ::testing::Not(HasSubstr("parameters")));
  EXPECT_TRUE(rig.admits(text + "<toolbar> <functional> [TOOL]"));
  for (const char* near_miss :
       {"<tool_call x>", "</tool_call", "<function=f>", "<tool_response>"}) {
    EXPECT_FALSE(rig.admits(text + near_miss)) << near_miss;
  }
  // Nor may any model's call be spelt in ordinary tokens. Llama 3's has no markup.
  for (const OrderedJson& other : recorded()["cases"]) {
    if (other["syntax"] == "Llama 3") continue;
    Matcher matcher = rig.prepared.rules->matcher.value();
    for (const Token token : rig.tokenizer.encode_chat({text, {}}))
      ASSERT_TRUE(matcher.take(token));
    EXPECT_FALSE(matcher.take(other["replies"][0]["text"].get<std::string>())) << other["syntax"];
  }
}

TEST_P(EverySyntax, ToolChoiceNoneRetellsEarlierCallsWithoutMarkup) {
  request.tool_choice = Choice::none;
  request.messages = OrderedJson::parse(R"([{"role": "user", "content": "Hi"},
    {"role": "assistant", "tool_calls": [
      {"id": "a", "function": {"name": "f", "arguments": "{\"key\":1}"}},
      {"id": "b", "function": {"name": "g", "arguments": {"key": 2}}}]},
    {"role": "tool", "tool_call_id": "b", "content": "two"},
    {"role": "tool", "tool_call_id": "a", "content": "one"},
    {"role": "user", "content": "So?"}])");
  EXPECT_THAT(
      rig.prompter.render(request).bytes,
      ::testing::EndsWith("Hi\n\nYou ran f on the input {\"key\":1}. The result was:\none\n\n"
                          "You ran g on the input {\"key\":2}. The result was:\ntwo\n\nSo?</s>"));
}

TEST(Tools, NoSchemaIsCompiledForAPromptThatIsTooLong) {
  ChatRig rig("{{ messages[0].content }}", false);
  ChatRequest request{.constraint = Constraint{Constraint::Kind::schema, R"({"type":7})"}};
  EXPECT_THAT(error_of([&] { rig.prepare(request); }), HasSubstr("#/type"));
  request.max_prompt_tokens = 1;
  EXPECT_FALSE(rig.prepare(request).matcher);
}

TEST_P(EverySyntax, AnyWalkThroughTheMasksGivesValidCalls) {
  request.tools = OrderedJson::parse(R"([{"function": {"name": "f", "strict": true, "parameters": {
    "properties": {"n": {"type": "integer", "minimum": 3, "maximum": 40},
                   "s": {"type": "string", "pattern": "^[a\\n\"<]{1,3}$"},
                   "e": {"enum": ["1", 2, null, "null "]},
                   "l": {"type": "array", "items": {"enum": [true, "x"]}, "maxItems": 2}},
    "required": ["n", "s"]}}}])");
  request.tool_choice = Choice::required;
  const Matcher start = rig.prepare(request).matcher.value();
  std::mt19937 random(1);
  for (int walk = 0; walk < 15; ++walk) {
    Matcher matcher = start;
    std::vector<Token> tokens;
    while (!matcher.is_match()) {
      std::vector<Token> allowed;
      const std::span<const uint32_t> mask = matcher.mask();
      for (Token token = 0; token < rig.tokenizer.size(); ++token) {
        if ((mask[token / 32] >> token % 32 & 1) != 0) allowed.push_back(token);
      }
      ASSERT_FALSE(allowed.empty());
      ASSERT_TRUE(matcher.take(tokens.emplace_back(allowed[random() % allowed.size()])));
    }
    const Json calls = calls_in(rig.parse_bytes(rig.bytes_of(tokens), 0, 1));
    ASSERT_FALSE(calls.empty()) << rig.bytes_of(tokens);
    for (const Json& call : calls) {
      const Json& given = call.at(1);
      EXPECT_TRUE(given.at("n") >= 3 && given.at("n") <= 40) << given;
      const auto text = given.at("s").get<std::string>();
      EXPECT_TRUE(!text.empty() && text.size() <= 3 &&
                  text.find_first_not_of("a\n\"<") == std::string::npos)
          << given;
      EXPECT_THAT(given.value("e", Json()).dump(),
                  ::testing::AnyOf("\"1\"", "2", "2.0", "null", "\"null \""));
      EXPECT_LE(given.value("l", Json::array()).size(), 2);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(RealTemplates, EverySyntax,
                         ::testing::Combine(::testing::Range<size_t>(0, recorded()["cases"].size()),
                                            ::testing::Bool()));

}  // namespace
}  // namespace puna
