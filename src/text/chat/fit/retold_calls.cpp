#include "text/chat/fit/retold_calls.h"

#include "base/error.h"
#include "base/json.h"
#include "text/chat/messages.h"

namespace puna {
namespace {

std::string retold_call(const OrderedJson& call) {
  const OrderedJson arguments =
      call_name(call).empty() ? OrderedJson() : call["function"].value("arguments", OrderedJson());
  const std::string text =
      arguments.is_string() ? arguments.get<std::string>() : to_text(arguments);
  return fmt::format("You ran {} on the input {}.", call_name(call),
                     arguments.is_null() ? "{}" : text);
}

}  // namespace

void retell_calls(OrderedJson& messages) {
  OrderedJson retold = OrderedJson::array();
  // Joins the user's message before it, as many templates want the roles to alternate.
  const auto tell = [&](const std::string& text) {
    if (retold.empty() || !has_role(retold.back(), "user")) {
      retold.push_back({{"role", "user"}, {"content", text}});
      return;
    }
    OrderedJson& content = retold.back()["content"];
    if (!content.is_string()) content = message_text(retold.back(), "a user's message");
    content.get_ref<std::string&>() += "\n\n" + text;
  };
  bool follows_tools = false;
  for (size_t i = 0; i < messages.size(); ++i) {
    const auto text_of = [&](size_t index) {
      return message_text(messages[index], fmt::format("messages[{}]", index));
    };
    const OrderedJson calls = tool_calls(messages[i]);
    const bool is_result = has_role(messages[i], "tool");
    if (is_result) {
      tell("A result came back:\n" + text_of(i));
    } else if (follows_tools && has_role(messages[i], "user")) {
      tell(text_of(i));
    } else if (calls.empty() || !text_of(i).empty()) {
      if (!calls.empty()) messages[i].erase("tool_calls");
      retold.push_back(std::move(messages[i]));
    }
    for (const OrderedJson& call : calls) {
      const bool has_result = i + 1 < messages.size() && has_role(messages[i + 1], "tool");
      tell(retold_call(call) + (has_result ? " The result was:\n" + text_of(++i) : ""));
    }
    follows_tools = is_result || !calls.empty();
  }
  messages = std::move(retold);
}

}  // namespace puna
