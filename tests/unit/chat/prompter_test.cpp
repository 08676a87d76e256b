#include "chat/chat_rig.h"

namespace puna {
namespace {

using Kind = ReplyPart::Kind;

constexpr const char* kTurns =
    "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}";
const std::string kMayThink = std::string("{# </think> #}") + kTurns;
const std::string kStartsThinking = kMayThink + "<think>\n";
const std::string kHarmony = std::string("{# <|channel|>final<|message|> #}") + kTurns;
const Constraint kDigits{Constraint::Kind::regex, R"(\d+)"};

OrderedJson one_tool(const std::string& parameters, bool is_strict = false) {
  return {
      {{"function",
        {{"name", "f"}, {"strict", is_strict}, {"parameters", OrderedJson::parse(parameters)}}}}};
}

class EitherVocabulary : public ::testing::TestWithParam<bool> {};

TEST_P(EitherVocabulary, ReasoningComesApartFromTheText) {
  ChatRig rig(kMayThink, GetParam());
  rig.prepare({});
  EXPECT_EQ(rig.parse("<think>\na\n<b>\n</think>\n\nc "),
            (ReplyParts{{Kind::reasoning, "a\n<b>"}, {Kind::text, "c "}}));
  EXPECT_EQ(rig.parse("<think>\n\n</think>\n\nc "), (ReplyParts{{Kind::text, "c "}}));
  EXPECT_EQ(rig.parse(" <thin"), (ReplyParts{{Kind::text, " <thin"}}));
  EXPECT_EQ(rig.parse("<think>cut"), (ReplyParts{{Kind::reasoning, "cut"}}));
  rig.prepare({.separates_reasoning = false});
  EXPECT_EQ(rig.parse("<think>\na\n</think>\n\nc"),
            (ReplyParts{{Kind::text, "<think>\na\n</think>\n\nc"}}));

  ChatRig begun(kStartsThinking, GetParam());
  begun.prepare({});
  EXPECT_EQ(begun.parse("a</think>c"), (ReplyParts{{Kind::reasoning, "a"}, {Kind::text, "c"}}));
  begun.prepare({.reasons = false});
  EXPECT_TRUE(begun.prompter.render({.messages = {{{"role", "user"}}}, .reasons = false})
                  .bytes.ends_with("</think>\n\n"));
  EXPECT_EQ(begun.parse("c"), (ReplyParts{{Kind::text, "c"}}));
}

TEST_P(EitherVocabulary, HarmonysChannelsAreReasoningAndText) {
  ChatRig rig(kHarmony, GetParam());
  rig.prepare({.constraint = kDigits});
  const std::string reply =
      "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>";
  EXPECT_EQ(rig.parse(reply + "12"), (ReplyParts{{Kind::reasoning, "Hm."}, {Kind::text, "12"}}));
  EXPECT_TRUE(rig.admits(reply + "12"));
  EXPECT_FALSE(rig.admits(reply + "x") || rig.admits("12"));
}

TEST_P(EitherVocabulary, AConstraintAppliesAfterReasoningAndOnlyToModelsThatReason) {
  ChatRig rig(kMayThink, GetParam());
  rig.prepare({.constraint = kDigits});
  EXPECT_TRUE(rig.admits("<think>words</think>12") && rig.admits("12"));
  EXPECT_FALSE(rig.admits("<think>12") || rig.admits("<think></think>x"));
  ChatRig plain(kTurns, GetParam());
  plain.prepare({.constraint = kDigits});
  EXPECT_FALSE(plain.admits("<think></think>12"));
}

TEST_P(EitherVocabulary, AModelWithNoToolsInItsTemplateGetsTheGenericSyntax) {
  ChatRig rig(kTurns, GetParam());
  ChatRequest request{
      .messages = OrderedJson::parse(R"([
      {"role": "user", "content": "<tool_call>"},
      {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\":1}"}}]},
      {"role": "tool", "content": "one"}, {"role": "tool", "content": "two"}])"),
      .tools = one_tool(R"({"properties": {"a": {"description": "</tool_call>"}}})")};
  const std::string prompt = rig.prompter.render(request).bytes;
  EXPECT_THAT(
      prompt,
      AllOf(HasSubstr(R"("name": "f")"),
            HasSubstr(
                R"(assistant: <tool_call>[{"name": "f", "arguments": {"a": 1}}]</tool_call></s>)"),
            HasSubstr("user: <tool_response>\none\n</tool_response>\n<tool_response>\ntwo")));
  rig.prepare(request);
  // Those of the example and of the call are control tokens, and those that were typed are not.
  const std::string bytes = rig.bytes_of(rig.prepared.prompt);
  EXPECT_EQ(std::ranges::count(bytes, kControlStart), 4 + (GetParam() ? 4 : 0));

  const std::string reply =
      R"(Let me see. <tool_call>[{"name": "f", "arguments": {"a": "}"}}]</tool_call>)";
  EXPECT_EQ(rig.parse(reply), (ReplyParts{{Kind::text, "Let me see."},
                                          {Kind::call, "f"},
                                          {Kind::arguments, R"({"a": "}"})"}}));
  EXPECT_TRUE(rig.admits(reply));
  EXPECT_FALSE(rig.admits(R"(<tool_call>[{"name": "g", "arguments": {}}]</tool_call>)"));
  EXPECT_FALSE(rig.admits(R"(<tool_call>[{"name": "f", "arguments": {"b": 1}}]</tool_call>)"));
}

INSTANTIATE_TEST_SUITE_P(Controls, EitherVocabulary, ::testing::Bool());

TEST(Prompter, OnlyAToolThatIsNotStrictIsRelaxedAndThatIsTold) {
  ChatRig rig(kTurns, false);
  const std::string hard = R"({"properties": {"a": {"type": "array", "uniqueItems": true}}})";
  rig.prepare({.tools = one_tool(hard)});
  EXPECT_THAT(rig.prepared.warnings, ElementsAre(HasSubstr("uniqueItems")));
  EXPECT_THAT(error_of([&] { rig.prepare({.tools = one_tool(hard, true)}); }),
              HasSubstr("uniqueItems"));
  EXPECT_THAT(error_of([&] { rig.prepare({.tools = one_tool("{}"), .chosen_tools = {"g"}}); }),
              HasSubstr("'g'"));
}

TEST(Prompter, AMarkerInsideAConstrainedTextIsText) {
  ChatRig rig(kTurns, false);
  rig.prepare({.tools = one_tool("{}"), .constraint = {{Constraint::Kind::schema, "{}"}}});
  const std::string call = R"(<tool_call>[{"name": "f", "arguments": {}}]</tool_call>)";
  EXPECT_TRUE(rig.admits(call) && rig.admits("[1]") && !rig.admits("[1]" + call));
  EXPECT_EQ(rig.parse("x" + call), (ReplyParts{{Kind::text, "x" + call}}));
}

TEST(Prompter, AConstraintCoversTheStartThatALastMessageGives) {
  ChatRig rig(kStartsThinking, true);
  ChatRequest request{.messages = {{{"role", "user"}, {"content", "Hi"}},
                                   {{"role", "assistant"}, {"content", "ab"}}},
                      .continues_last_message = true,
                      .constraint = {{Constraint::Kind::choices, R"(["abc", "d"])"}}};
  rig.prepare(request);
  EXPECT_TRUE(rig.admits("c") && !rig.admits("d"));
  request.constraint = kDigits;
  EXPECT_THAT(error_of([&] { rig.prepare(request); }), HasSubstr("start of the reply"));
}

TEST(Prompter, ALazyGrammarStartsAtItsTrigger) {
  ChatRig rig(kTurns, false);
  rig.prepare({.constraint = {{Constraint::Kind::grammar, R"(root ::= "N=" [0-9])", {"N="}}}});
  EXPECT_TRUE(rig.admits("free") && rig.admits("so NN=4"));
  EXPECT_FALSE(rig.admits("so N=x") || rig.admits("N=4 more"));
}

}  // namespace
}  // namespace puna
