#include "engine/chat_prompt.h"

#include "base/error.h"
#include "chat/messages.h"

namespace puna {
namespace {

bool has_role(const OrderedJson& message, const char* role) {
  return message.is_object() && message.value("role", OrderedJson()) == role;
}

}  // namespace

MarkedText render_chat(const ChatTemplate& chat_template, const ChatRequest& request) {
  OrderedJson messages = request.messages;
  // It is OpenAI's newer name for the system, which few templates know.
  if (chat_template.source().find("developer") == std::string::npos) {
    for (OrderedJson& message : messages) {
      if (has_role(message, "developer")) message["role"] = "system";
    }
  }
  std::string begun;
  if (request.continues_last_message && messages.size() > 1 &&
      has_role(messages.back(), "assistant") &&
      messages.back().value("tool_calls", OrderedJson()).empty()) {
    begun = message_text(messages.back(), fmt::format("messages[{}]", messages.size() - 1));
    messages.erase(messages.size() - 1);
  }
  OrderedJson variables = request.variables;
  if (request.reasons) variables["enable_thinking"] = variables["thinking"] = *request.reasons;
  MarkedText prompt =
      chat_template.render(OrderedJson{{"messages", std::move(messages)},
                                       {"tools", request.tools},
                                       {"add_generation_prompt", request.adds_generation_prompt},
                                       {"chat_template_kwargs", std::move(variables)}});
  if (!begun.empty()) {
    prompt.from_request.push_back({prompt.bytes.size(), prompt.bytes.size() + begun.size()});
    prompt.bytes += begun;
  }
  return prompt;
}

std::vector<Token> prepare_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                const ChatRequest& request, GenerateOptions& options) {
  if (!request.tools.empty()) fail("tools are not supported yet");
  if (request.constraint) fail("grammars and JSON schemas are not supported yet");
  if (request.reasoning_budget) fail("a reasoning budget is not supported yet");
  const MarkedText prompt = render_chat(chat_template, request);
  options.starts_text =
      prompt.from_request.empty() || prompt.from_request.back().end < prompt.bytes.size();
  return tokenizer.encode_chat(prompt);
}

}  // namespace puna
