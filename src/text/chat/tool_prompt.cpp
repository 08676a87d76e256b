#include "text/chat/tool_prompt.h"

#include <random>

#include "base/error.h"
#include "text/chat/messages.h"

namespace puna {
namespace {

// Serialises JSON with the spacing of Python's json.dumps, which models saw in training.
std::string spaced(const OrderedJson& json) {
  if (!json.is_structured()) return to_text(json);
  std::string text;
  for (const auto& item : json.items()) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ",
                        json.is_object() ? to_text(item.key()) + ": " : "", spaced(item.value()));
  }
  return json.is_object() ? "{" + text + "}" : "[" + text + "]";
}

// A delimiter as a model would write it.
std::string written(const Delimiters& delimiters) {
  std::string text;
  for (const char letter : delimiters[0].plain()) {
    if (letter != ' ') text += letter;
    if (letter == ',' || letter == ':') text += ' ';
  }
  return text;
}

std::string name_of_message(size_t index) { return fmt::format("messages[{}]", index); }

}  // namespace

ToolPrompt::ToolPrompt() {
  std::random_device random;
  prefix_ = fmt::format("{:08x}{:08x}", random(), random());
}

std::string ToolPrompt::placeholder(const std::string& markup) {
  const size_t index = std::ranges::find(markups_, markup) - markups_.begin();
  if (index == markups_.size()) markups_.push_back(markup);
  return prefix_ + char('a' + index);
}

void ToolPrompt::describe(OrderedJson& messages, const OrderedJson& tools, const CallSyntax& syntax,
                          bool takes_system) {
  const std::string example = written(syntax.opens) + "function_name" +
                              written(syntax.name_closes) + R"({"argument": "value"})" +
                              written(syntax.closes) + written(syntax.last_closes);
  const std::string description = fmt::format(
      "You have access to the following tools:\n<tools>{}</tools>\n\n"
      "To call a tool, reply in exactly this format:\n{}\n"
      "Its result will come in the next message. Then use the result to answer in plain words. "
      "If none of the tools is relevant to the message, do not call any, and answer in plain "
      "words.",
      spaced(tools), placeholder(example));
  if (has_role(messages[0], "system")) {
    messages[0]["content"] = message_text(messages[0], name_of_message(0)) + "\n\n" + description;
  } else if (takes_system || !has_role(messages[0], "user")) {
    messages.insert(messages.begin(), OrderedJson{{"role", "system"}, {"content", description}});
  } else {
    messages[0]["content"] = description + "\n\n" + message_text(messages[0], name_of_message(0));
  }
}

std::string ToolPrompt::calls_text(const OrderedJson& calls, const std::string& where) {
  OrderedJson list;
  for (const OrderedJson& call : calls) {
    const OrderedJson function =
        call.is_object() ? call.value("function", OrderedJson()) : OrderedJson();
    if (!calls.is_array() || !function.contains("name")) {
      fail("{}.tool_calls must be a list of calls that each have a function.name", where);
    }
    OrderedJson arguments = function.value("arguments", OrderedJson());
    if (arguments.is_string()) {
      OrderedJson parsed = parse_arguments(arguments.get<std::string>());
      if (parsed.is_object()) arguments = std::move(parsed);
    }
    list.push_back({{"name", function["name"]},
                    {"arguments", arguments.is_null() ? OrderedJson::object() : arguments}});
  }
  return placeholder("<tool_call>") + spaced(list) + placeholder("</tool_call>");
}

void ToolPrompt::rewrite_history(OrderedJson& messages) {
  OrderedJson rewritten = OrderedJson::array();
  bool follows_result = false;
  for (size_t i = 0; i < messages.size(); ++i) {
    OrderedJson& message = messages[i];
    const bool is_result = has_role(message, "tool");
    if (is_result || (follows_result && has_role(message, "user"))) {
      std::string text = message_text(message, name_of_message(i));
      if (is_result)
        text =
            placeholder("<tool_response>") + "\n" + text + "\n" + placeholder("</tool_response>");
      if (!follows_result) rewritten.push_back({{"role", "user"}, {"content", ""}});
      rewritten.back()["content"].get_ref<std::string&>() += (follows_result ? "\n" : "") + text;
      follows_result = true;
      continue;
    }
    if (message.contains("tool_calls") && !message["tool_calls"].empty()) {
      const std::string text = message_text(message, name_of_message(i));
      const std::string calls = calls_text(message["tool_calls"], name_of_message(i));
      message["content"] = text + (text.empty() ? "" : "\n") + calls;
      message.erase("tool_calls");
    }
    rewritten.push_back(std::move(message));
    follows_result = false;
  }
  messages = std::move(rewritten);
}

MarkedText ToolPrompt::with_delimiters(const MarkedText& prompt) const {
  MarkedText result;
  const auto add_from_request = [&](std::string_view text) {
    if (!text.empty())
      result.from_request.push_back({result.bytes.size(), result.bytes.size() + text.size()});
    result.bytes += text;
  };
  size_t copied = 0;
  for (const ByteRange& range : prompt.from_request) {
    result.bytes.append(prompt.bytes, copied, range.begin - copied);
    std::string_view rest =
        std::string_view(prompt.bytes).substr(range.begin, range.end - range.begin);
    for (size_t at = 0; (at = rest.find(prefix_)) != std::string_view::npos;) {
      add_from_request(rest.substr(0, at));
      result.bytes += markups_.at(rest.at(at + prefix_.size()) - 'a');
      rest.remove_prefix(at + prefix_.size() + 1);
    }
    add_from_request(rest);
    copied = range.end;
  }
  result.bytes.append(prompt.bytes, copied);
  return result;
}

}  // namespace puna
