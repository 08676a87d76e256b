#include "text/chat/fit/tool_rewrites.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "text/chat/fit/history.h"
#include "text/chat/messages.h"

namespace puna {
namespace {

constexpr size_t kCallIdBytes = 9;

// Sets a key that is absent or null. Returns whether it was.
bool set_default(OrderedJson& object, const char* key, OrderedJson value) {
  if (!object[key].is_null()) return false;
  object[key] = std::move(value);
  return true;
}

// Runs `change` on each tool's `function`. Returns whether any run did.
template <class Change>
bool change_functions(OrderedJson& tools, Change change) {
  bool changed = false;
  for (OrderedJson& tool : tools) {
    if (tool.contains("function") && tool["function"].is_object()) {
      changed |= change(tool["function"]);
    }
  }
  return changed;
}

// A message and the tool messages that follow it. results[k] answers the message's k-th call.
struct Exchange {
  OrderedJson message;  // null if the conversation opens with tool messages
  std::vector<OrderedJson> results = {};
  std::vector<OrderedJson> later = {};  // messages that a rewrite puts after the results

  size_t call_count() const { return tool_calls(message).size(); }
  OrderedJson& call(size_t index) { return message["tool_calls"][index]; }
};

// Runs `change` on each exchange of the conversation. Returns whether any run did.
template <class Change>
bool change_exchanges(OrderedJson& messages, Change change) {
  OrderedJson rewritten = OrderedJson::array();
  bool changed = false;
  for (size_t i = 0; i < messages.size();) {
    Exchange exchange{has_role(messages[i], "tool") ? OrderedJson() : std::move(messages[i++])};
    for (; i < messages.size() && has_role(messages[i], "tool"); ++i) {
      exchange.results.push_back(std::move(messages[i]));
    }
    changed |= change(exchange);
    if (!exchange.message.is_null()) rewritten.push_back(std::move(exchange.message));
    std::ranges::move(exchange.results, std::back_inserter(rewritten));
    std::ranges::move(exchange.later, std::back_inserter(rewritten));
  }
  messages = std::move(rewritten);
  return changed;
}

// Runs `change(call, result)` on each call; `result` may be null. Returns whether any run did.
template <class Change>
bool change_calls(OrderedJson& messages, Change change) {
  return change_exchanges(messages, [&](Exchange& exchange) {
    bool changed = false;
    for (size_t k = 0; k < exchange.call_count(); ++k) {
      changed |=
          change(exchange.call(k), k < exchange.results.size() ? &exchange.results[k] : nullptr);
    }
    return changed;
  });
}

OrderedJson calling_message(OrderedJson calls) {
  return {{"role", "assistant"}, {"tool_calls", std::move(calls)}};
}

// `description`, followed by what is left of a schema.
std::string with_schema(const std::string& description, const OrderedJson& rest) {
  if (rest.empty()) return description;
  return fmt::format("{}{}JSON schema: {}", description, description.empty() ? "" : " ",
                     to_text(rest));
}

// One type for a schema that may name several, or none.
std::string main_type(const OrderedJson& schema) {
  if (!schema.is_object()) return "string";
  for (const OrderedJson& type : schema.value("type", OrderedJson())) {
    if (type.is_string() && type != "null") return type;
  }
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    if (schema.contains(key) && schema[key].is_array() && !schema[key].empty()) {
      return main_type(schema[key][0]);
    }
  }
  return schema.contains("properties") || schema.contains("$ref") ? "object" : "string";
}

OrderedJson flat_property(OrderedJson schema) {
  if (!schema.is_object()) schema = OrderedJson::object();
  const std::string type = main_type(schema);
  const std::string description = string_at(schema, "description");
  schema.erase("description");
  if (string_at(schema, "type") == type) schema.erase("type");
  return {{"type", type}, {"description", with_schema(description, schema)}};
}

}  // namespace

bool add_tool_types(TemplateInput& input) {
  bool changed = false;
  for (OrderedJson& tool : input.tools) {
    if (tool.is_object()) changed |= set_default(tool, "type", "function");
  }
  return changed;
}

bool add_descriptions(TemplateInput& input) {
  return change_functions(
      input.tools, [](OrderedJson& function) { return set_default(function, "description", ""); });
}

bool add_parameters(TemplateInput& input) {
  return change_functions(input.tools, [](OrderedJson& function) {
    set_default(function, "parameters", OrderedJson::object());
    OrderedJson& schema = function["parameters"];
    if (!schema.is_object()) return false;
    const bool lacked_type = set_default(schema, "type", "object");
    return set_default(schema, "properties", OrderedJson::object()) || lacked_type;
  });
}

bool flatten_schemas(TemplateInput& input) {
  return change_functions(input.tools, [](OrderedJson& function) {
    OrderedJson rest = function.value("parameters", OrderedJson());
    if (!rest.is_object()) return false;
    OrderedJson properties = rest.value("properties", OrderedJson());
    if (!properties.is_object()) properties = OrderedJson::object();
    std::set<std::string> names;
    for (auto& [name, schema] : properties.get_ref<OrderedJson::object_t&>()) {
      schema = flat_property(std::move(schema));
      names.insert(name);
    }
    OrderedJson required = OrderedJson::array();
    for (const OrderedJson& name : rest.value("required", OrderedJson())) {
      if (name.is_string() && names.contains(name)) required.push_back(name);
    }
    for (const char* key : {"type", "properties", "required"}) rest.erase(key);
    function["description"] = with_schema(string_at(function, "description"), rest);
    function["parameters"] = {
        {"type", "object"}, {"properties", std::move(properties)}, {"required", required}};
    return true;
  });
}

bool mend_calls(TemplateInput& input) {
  return change_calls(input.messages, [](OrderedJson& call, OrderedJson* /*result*/) {
    OrderedJson& function = call["function"];
    const bool is_nameless = function["name"] == "";
    if (is_nameless) function["name"] = "unknown";
    const OrderedJson given = function.value("arguments", OrderedJson());
    if (given.is_null() || (given.is_string() ? parse_arguments(given) : given).is_object()) {
      return is_nameless;
    }
    function["arguments"] = {{"arguments", given}};
    return true;
  });
}

bool add_missing_results(TemplateInput& input) {
  return change_exchanges(input.messages, [](Exchange& exchange) {
    for (size_t k = exchange.results.size(); k < exchange.call_count(); ++k) {
      exchange.later.push_back(missing_result(exchange.call(k)));
    }
    return !exchange.later.empty();
  });
}

bool make_stray_results_text(TemplateInput& input) {
  return change_exchanges(input.messages, [](Exchange& exchange) {
    for (size_t k = exchange.call_count(); k < exchange.results.size(); ++k) {
      OrderedJson& result = exchange.results[k];
      const std::string name = string_at(result, "name");
      result = {{"role", "user"},
                {"content", fmt::format("[result of {}]\n{}", name.empty() ? "a tool" : name,
                                        message_text(result, "a tool message"))}};
    }
    return exchange.results.size() > exchange.call_count();
  });
}

bool replace_call_ids(TemplateInput& input) {
  size_t count = 0;
  return change_calls(input.messages, [&](OrderedJson& call, OrderedJson* result) {
    ++count;
    const std::string given = string_at(call, "id");
    const std::string id = given.size() == kCallIdBytes ? given : fmt::format("c{:08}", count);
    const bool differs = result != nullptr && string_at(*result, "tool_call_id") != id;
    call["id"] = id;
    if (differs) (*result)["tool_call_id"] = id;
    return set_default(call, "type", "function") || differs || id != given;
  });
}

bool name_results(TemplateInput& input) {
  return change_calls(input.messages, [](OrderedJson& call, OrderedJson* result) {
    return result != nullptr && set_default(*result, "name", call_name(call));
  });
}

bool split_parallel_calls(TemplateInput& input) {
  return change_exchanges(input.messages, [](Exchange& exchange) {
    if (exchange.call_count() < 2) return false;
    OrderedJson calls = std::move(exchange.message["tool_calls"]);
    std::vector<OrderedJson> results = std::exchange(exchange.results, {});
    exchange.message["tool_calls"] = OrderedJson::array({calls[0]});
    for (size_t k = 0; k < std::max(calls.size(), results.size()); ++k) {
      if (k > 0 && k < calls.size()) {
        exchange.later.push_back(calling_message(OrderedJson::array({std::move(calls[k])})));
      }
      if (k < results.size()) exchange.later.push_back(std::move(results[k]));
    }
    return true;
  });
}

bool join_reasoning_beside_calls(TemplateInput& input) {
  bool changed = false;
  for (OrderedJson& message : input.messages) {
    if (tool_calls(message).empty()) continue;
    const std::string reasoning = reasoning_text(message);
    const std::string text = message_text(message, "a message");
    if (reasoning.empty() || text.empty()) continue;
    for (const char* key : kReasoningKeys) message.erase(key);
    message["content"] = fmt::format("{}\n\n{}", reasoning, text);
    changed = true;
  }
  return changed;
}

bool split_text_from_calls(TemplateInput& input) {
  return change_exchanges(input.messages, [](Exchange& exchange) {
    if (exchange.call_count() == 0 || message_text(exchange.message, "a message").empty()) {
      return false;
    }
    exchange.results.insert(exchange.results.begin(),
                            calling_message(std::move(exchange.message["tool_calls"])));
    exchange.message.erase("tool_calls");
    return true;
  });
}

bool write_calls_as_text(TemplateInput& input) {
  if (input.writes_calls_as_text) return false;
  input.writes_calls_as_text = std::ranges::any_of(input.messages, [](const OrderedJson& message) {
    return has_role(message, "tool") || !tool_calls(message).empty();
  });
  return input.writes_calls_as_text;
}

}  // namespace puna
