#include "text/chat/capabilities.h"

#include "base/error.h"
#include "base/json.h"
#include "text/chat/messages.h"
#include "text/chat/reply/reply_parser.h"

namespace puna {
namespace {

constexpr const char* kTrial = R"({
  "tools": [{"type": "function", "function": {"name": "probe", "description": "Probes.",
    "parameters": {"type": "object", "required": ["key"],
                   "properties": {"key": {"type": "string", "description": "A key."}}}}}],
  "messages": [
    {"role": "user", "content": "Question?"},
    {"role": "assistant", "tool_calls": [{"id": "abcdefghi", "type": "function",
      "function": {"name": "probe", "arguments": {"key": "value"}}}]},
    {"role": "tool", "tool_call_id": "abcdefghi", "name": "probe", "content": "Result."}]})";

// The prompt for `request`, or "" if the template refuses it or would leave a part out.
std::string rendered(const ChatTemplate& chat_template, const OrderedJson& request) {
  try {
    return chat_template.render(request).bytes;
  } catch (const Error&) {
    return {};
  }
}

// Whether a parser for `syntax` finds the trial's tool call in `prompt`, after the question.
bool reads_call(const CallSyntax& syntax, std::string_view prompt) {
  prompt.remove_prefix(std::min(prompt.size(), prompt.rfind("Question?")));
  const ReplyLayout layout{
      .start = ReplyLayout::Start::header, .calls = syntax, .tools = {{"probe", {}}}};
  for (; !prompt.empty(); prompt.remove_prefix(1)) {
    if (!match_any(syntax.opens, prompt)) continue;
    std::vector<ReplyPart> parts;
    ReplyParser(layout).push(prompt, parts);
    if (parts.size() >= 2 && parts[0].kind == ReplyPart::Kind::call &&
        parse_arguments(parts[1].text) == OrderedJson{{"key", "value"}}) {
      return true;
    }
  }
  return false;
}

}  // namespace

TemplateCapabilities probe_capabilities(const ChatTemplate& chat_template) {
  TemplateCapabilities caps;
  OrderedJson trial = OrderedJson::parse(kTrial);
  const OrderedJson question = trial["messages"][0];
  const OrderedJson system = {{"role", "system"}, {"content", "Rule."}};
  caps.takes_system =
      !rendered(chat_template, {{"messages", OrderedJson::array({system, question})}}).empty();
  caps.lists_tools = !rendered(chat_template, {{"messages", OrderedJson::array({question})},
                                               {"tools", trial["tools"]}})
                          .empty();
  if (!caps.lists_tools) trial.erase("tools");
  const std::string prompt = rendered(chat_template, trial);
  for (const CallSyntax& syntax : call_syntaxes()) {
    // Puna can describe tools only with an example in JSON.
    const bool can_describe = caps.lists_tools || syntax.arguments == CallSyntax::Arguments::json;
    if (caps.calls == nullptr && can_describe && reads_call(syntax, prompt)) caps.calls = &syntax;
  }
  const std::string& source = chat_template.source();
  for (const ReasoningSyntax& syntax : reasoning_syntaxes()) {
    const bool has_headers = !syntax.text_opens.empty();
    const Delimiter& telltale = has_headers ? syntax.text_opens[0] : syntax.closes[0];
    if (source.find(telltale.plain()) != std::string::npos) caps.reasoning = &syntax;
  }
  return caps;
}

}  // namespace puna
