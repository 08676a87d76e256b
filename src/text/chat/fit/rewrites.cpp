#include "text/chat/fit/rewrites.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/chat/fit/tool_rewrites.h"
#include "text/chat/messages.h"

namespace puna {
namespace {

// The messages and tools that probes are made of.
constexpr const char* kSamples = R"({
  "system": {"role": "system", "content": "Rule."},
  "developer": {"role": "developer", "content": "Rule."},
  "user": {"role": "user", "content": "Question?"},
  "assistant": {"role": "assistant", "content": "Answer."},
  "empty assistant": {"role": "assistant", "content": ""},
  "call": {"role": "assistant", "tool_calls": [{"id": "abcdefghi", "type": "function",
    "function": {"name": "probe", "arguments": {"key": "value"}}}]},
  "result": {"role": "tool", "tool_call_id": "abcdefghi", "name": "probe", "content": "Result."},
  "unnamed result": {"role": "tool", "tool_call_id": "abcdefghi", "content": "Result."},
  "call with long id": {"role": "assistant", "tool_calls": [{"id": "call_abcdefghi",
    "type": "function", "function": {"name": "probe", "arguments": {"key": "value"}}}]},
  "result with long id": {"role": "tool", "tool_call_id": "call_abcdefghi", "name": "probe",
    "content": "Result."},
  "cut call": {"role": "assistant", "tool_calls": [{"id": "abcdefghi", "type": "function",
    "function": {"name": "probe", "arguments": "{\"key\": \"val"}}]},
  "call with text": {"role": "assistant", "content": "Text.", "tool_calls": [{"id": "abcdefghi",
    "type": "function", "function": {"name": "probe", "arguments": {"key": "value"}}}]},
  "reasoned call": {"role": "assistant", "content": "Text.", "reasoning_content": "Thought.",
    "tool_calls": [{"id": "abcdefghi", "type": "function",
      "function": {"name": "probe", "arguments": {"key": "value"}}}]},
  "two calls": {"role": "assistant", "tool_calls": [
    {"id": "abcdefghi", "type": "function",
     "function": {"name": "probe", "arguments": {"key": "value"}}},
    {"id": "bcdefghij", "type": "function",
     "function": {"name": "probe", "arguments": {"key": "other"}}}]},
  "second result": {"role": "tool", "tool_call_id": "bcdefghij", "name": "probe",
    "content": "Result."},
  "tool": {"type": "function", "function": {"name": "probe", "description": "Probes.",
    "parameters": {"type": "object", "required": ["key"],
                   "properties": {"key": {"type": "string", "description": "A key."}}}}},
  "tool without description": {"type": "function", "function": {"name": "other",
    "parameters": {"type": "object", "properties": {}}}},
  "tool without parameters": {"type": "function",
    "function": {"name": "other", "description": "Probes."}}})";

OrderedJson plain_message(const char* role, const std::string& text) {
  return {{"role", role}, {"content", text}};
}

std::string text_of(const OrderedJson& message) { return message_text(message, "a message"); }

// Adds a paragraph in place, so that joining many messages takes linear time.
void add_paragraph(std::string& text, const std::string& paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

void append_text(OrderedJson& message, const std::string& text) {
  if (!message["content"].is_string()) message["content"] = text_of(message);
  add_paragraph(message["content"].get_ref<std::string&>(), text);
}

void prepend_text(OrderedJson& message, std::string text) {
  add_paragraph(text, text_of(message));
  message["content"] = std::move(text);
}

// Whether this is a user's message or an assistant's, and no part of a tool call.
bool is_turn(const OrderedJson& message) {
  return has_role(message, "user") ||
         (has_role(message, "assistant") && tool_calls(message).empty());
}

bool is_instruction(const OrderedJson& message) {
  return has_role(message, "system") || has_role(message, "developer");
}

bool drop_extra_keys(TemplateInput& input) {
  bool changed = false;
  for (OrderedJson& message : input.messages) {
    OrderedJson kept = OrderedJson::object();
    for (auto& [key, value] : message.get_ref<OrderedJson::object_t&>()) {
      const bool is_content = key == "content" || key == "tool_calls";
      const bool is_speaker = key == "name" && message["role"] != "tool";
      if (is_content || (is_message_key(key) && value.is_string() && !is_speaker)) {
        kept[key] = key == "role" ? value : std::move(value);
      } else {
        changed |= !value.is_null();
      }
    }
    message = std::move(kept);
  }
  return changed;
}

// A template may reject its own markup in an earlier reply, which a model can write all the same.
bool break_up_markup(TemplateInput& input) {
  bool changed = false;
  const auto break_up = [&](OrderedJson& message, const char* key, std::string_view text) {
    if (text.find("<|") == std::string_view::npos) return;
    std::string broken;
    for (const char letter : text) {
      if (letter == '|' && broken.ends_with('<')) broken += ' ';
      broken += letter;
    }
    message[key] = std::move(broken);
    changed = true;
  };
  for (OrderedJson& message : input.messages) {
    if (!has_role(message, "assistant")) continue;
    break_up(message, "content", text_of(message));
    for (const char* key : kReasoningKeys) break_up(message, key, string_at(message, key));
  }
  return changed;
}

bool make_developer_system(TemplateInput& input) {
  bool changed = false;
  for (OrderedJson& message : input.messages) {
    if (!is_instruction(message)) break;
    changed |= std::exchange(message["role"], "system") != "system";
  }
  if (changed) join_leading_system(input.messages);
  return changed;
}

// A later instruction keeps its place: at the top it would change the prefix of every prompt. It
// joins a tool result sooner than start a turn, at which many templates drop earlier reasoning.
bool make_later_text(TemplateInput& input, const char* role) {
  OrderedJson rewritten = OrderedJson::array();
  std::string waiting;
  const auto place_waiting = [&] {
    if (waiting.empty()) return;
    if (!has_role(rewritten.back(), "user") && !has_role(rewritten.back(), "tool")) {
      rewritten.push_back(plain_message("user", ""));
    }
    append_text(rewritten.back(), std::exchange(waiting, {}));
  };
  bool changed = false;
  bool is_later = false;
  for (OrderedJson& message : input.messages) {
    is_later |= !is_instruction(message);
    if (is_later && has_role(message, role)) {
      add_paragraph(waiting, text_of(message));
      changed = true;
      continue;
    }
    if (!waiting.empty() && has_role(message, "user")) {
      prepend_text(message, std::exchange(waiting, {}));
    }
    place_waiting();
    rewritten.push_back(std::move(message));
  }
  place_waiting();
  input.messages = std::move(rewritten);
  return changed;
}

bool make_later_developer_text(TemplateInput& input) { return make_later_text(input, "developer"); }
bool make_later_system_text(TemplateInput& input) { return make_later_text(input, "system"); }

bool make_first_system_text(TemplateInput& input) {
  OrderedJson& messages = input.messages;
  if (!has_role(messages[0], "system")) return false;
  if (messages.size() > 1 && has_role(messages[1], "user")) {
    prepend_text(messages[1], text_of(messages[0]));
    messages.erase(0);
  } else {
    messages[0]["role"] = "user";
  }
  return true;
}

bool open_with_user(TemplateInput& input) {
  const auto first = std::find_if_not(input.messages.begin(), input.messages.end(), is_instruction);
  if (first != input.messages.end() && has_role(*first, "user")) return false;
  input.messages.insert(first, opening_message());
  return true;
}

bool add_only_user(TemplateInput& input) {
  const auto is_user = [](const OrderedJson& message) { return has_role(message, "user"); };
  return std::ranges::none_of(input.messages, is_user) && open_with_user(input);
}

bool join_turns(OrderedJson& messages, const char* role) {
  OrderedJson rewritten = OrderedJson::array();
  const auto is_joinable = [&](const OrderedJson& message) {
    return has_role(message, role) && is_turn(message);
  };
  for (OrderedJson& message : messages) {
    if (!rewritten.empty() && is_joinable(rewritten.back()) && is_joinable(message)) {
      append_text(rewritten.back(), text_of(message));
    } else {
      rewritten.push_back(std::move(message));
    }
  }
  const bool changed = rewritten.size() < messages.size();
  messages = std::move(rewritten);
  return changed;
}

bool join_users(TemplateInput& input) { return join_turns(input.messages, "user"); }
bool join_assistants(TemplateInput& input) { return join_turns(input.messages, "assistant"); }

// For two turns of one role that cannot be joined, as tool calls lie between them.
bool alternate_turns(TemplateInput& input) {
  OrderedJson rewritten = OrderedJson::array();
  std::string previous;
  for (OrderedJson& message : input.messages) {
    if (is_turn(message)) {
      const std::string role = message["role"];
      if (std::exchange(previous, role) == role) {
        rewritten.push_back(role == "user" ? plain_message("assistant", "...")
                                           : plain_message("user", "Continue."));
      }
    }
    rewritten.push_back(std::move(message));
  }
  const bool changed = rewritten.size() > input.messages.size();
  input.messages = std::move(rewritten);
  return changed;
}

bool fill_empty_turns(OrderedJson& messages, const char* role) {
  bool changed = false;
  for (OrderedJson& message : messages) {
    if (has_role(message, role) && tool_calls(message).empty() && text_of(message).empty()) {
      message["content"] = "...";
      changed = true;
    }
  }
  return changed;
}

bool fill_empty_replies(TemplateInput& input) {
  return fill_empty_turns(input.messages, "assistant");
}
bool fill_empty_questions(TemplateInput& input) { return fill_empty_turns(input.messages, "user"); }

bool add_empty_reasoning(TemplateInput& input) {
  bool changed = false;
  for (OrderedJson& message : input.messages) {
    if (has_role(message, "assistant") && reasoning_text(message).empty()) {
      changed |= std::exchange(message["reasoning_content"], "") != "";
    }
  }
  return changed;
}

bool drop_effort(TemplateInput& input) { return input.variables.erase("reasoning_effort") > 0; }

}  // namespace

std::span<const Rewrite> rewrites() {
  using enum Rewrite::Stage;
  static const Rewrite kAll[] = {
      {tools, drop_effort, "reasoning_effort was left at the template's default"},
      {tools, drop_extra_keys, "the extra keys of messages were left out"},
      {tools, break_up_markup, "markup in an earlier reply was broken up by spaces"},
      {tools, add_tool_types, "a tool was given the type 'function'"},
      {tools,
       add_descriptions,
       "a tool was given an empty description",
       {{"tool without description", "user"}}},
      {tools,
       add_parameters,
       "a tool was given an empty list of parameters",
       {{"tool without parameters", "user"}}},
      {tools, flatten_schemas, "the details of the tools' schemas were moved into descriptions"},
      {tools,
       mend_calls,
       "an earlier tool call was given a name, or its arguments an object",
       {{"user", "cut call", "result"}}},
      {tools,
       add_missing_results,
       "a tool call without a result was given a placeholder",
       {{"user", "call", "user"}}},
      {tools,
       make_stray_results_text,
       "a tool result without a call became a user message",
       {{"user", "assistant", "result"}, {"user", "result"}}},
      {tools,
       replace_call_ids,
       "tool calls were given other ids",
       {{"user", "call with long id", "result with long id"}}},
      {tools,
       name_results,
       "tool results were given the names of their tools",
       {{"user", "call", "unnamed result"}}},
      {tools,
       split_parallel_calls,
       "parallel tool calls were split into one call a message",
       {{"user", "two calls", "result", "second result"}}},
      {tools,
       join_reasoning_beside_calls,
       "the reasoning and the text beside a call were joined",
       {{"user", "reasoned call", "result"}}},
      {tools,
       split_text_from_calls,
       "the text beside a call became a message of its own",
       {{"user", "call with text", "result"}}},
      {turns,
       make_developer_system,
       "an opening developer message became a system message",
       {{"system", "developer", "user"}}},
      {turns,
       make_later_developer_text,
       "a later developer message was joined to the turn beside it",
       {{"system", "user", "assistant", "developer", "user"}}},
      {turns,
       make_later_system_text,
       "a later system message was joined to the turn beside it",
       {{"system", "user", "assistant", "system", "user"}}},
      {turns,
       make_first_system_text,
       "the system message became part of the first user message",
       {{"system", "user"}, {"system", "user", "call", "result"}}},
      {turns,
       add_only_user,
       "a user message was added, as there was none",
       {{"system"}, {"system", "call", "result"}}},
      {turns,
       open_with_user,
       "a user message was added before the assistant's first",
       {{"assistant", "user"}}},
      {turns, join_users, "user messages in a row were joined", {{"user", "user"}}},
      {turns,
       join_assistants,
       "assistant messages in a row were joined",
       {{"user", "assistant", "assistant", "user"}}},
      {turns,
       alternate_turns,
       "a short turn was added, so that user and assistant alternate",
       {{"user", "call", "result", "user"}}},
      {turns,
       fill_empty_replies,
       "an empty assistant message was given a placeholder",
       {{"user", "empty assistant", "user"}}},
      {turns, fill_empty_questions, "an empty user message was given a placeholder"},
      {turns,
       add_empty_reasoning,
       "assistant messages were given empty reasoning",
       {{"user", "assistant", "user"}}},
      {tools, write_calls_as_text, "earlier tool calls and their results were written as text"},
  };
  return kAll;
}

TemplateInput probe_input(std::span<const char* const> names, bool has_tools) {
  static const OrderedJson kParsed = OrderedJson::parse(kSamples);
  TemplateInput input{OrderedJson::array(), OrderedJson::array(), OrderedJson::object()};
  if (has_tools) input.tools.push_back(kParsed.at("tool"));
  for (const char* name : names) {
    const OrderedJson& sample = kParsed.at(name);
    if (sample.contains("role")) {
      input.messages.push_back(sample);
    } else if (has_tools) {
      input.tools.push_back(sample);
    }
  }
  return input;
}

void rename_developer(OrderedJson& messages) {
  for (OrderedJson& message : messages) {
    if (has_role(message, "developer")) message["role"] = "system";
  }
}

void join_leading_system(OrderedJson& messages) {
  size_t count = 0;
  std::string text;
  for (; count < messages.size() && has_role(messages[count], "system"); ++count) {
    text += (count > 0 ? "\n\n" : "") +
            message_text(messages[count], fmt::format("messages[{}]", count));
  }
  if (count < 2) return;
  messages.erase(messages.begin() + 1, messages.begin() + ptrdiff_t(count));
  messages[0]["content"] = text;
}

OrderedJson opening_message() { return plain_message("user", "Begin."); }

}  // namespace puna
