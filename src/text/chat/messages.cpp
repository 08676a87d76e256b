#include "text/chat/messages.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/print.h"

namespace puna {
namespace {

using jinja::Origin;
using jinja::Text;
using jinja::Value;
using JsonType = OrderedJson::value_t;

// The origin of request text that a template is free to leave out.
constexpr Origin kOptional = 1;

// Templates build control tokens from roles, as in '<|' + role + '|>', so only these will do.
constexpr std::array kRoles = {"system", "developer", "user", "assistant", "tool"};

void require_type(const OrderedJson& json, JsonType type, std::string_view where) {
  if (json.type() != type) {
    fail("{} must be a JSON {}, not {}", where, OrderedJson(type).type_name(), json.type_name());
  }
}

// A null counts as absent.
const OrderedJson* find_field(const OrderedJson& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

// `where` is empty or ends with a dot.
const OrderedJson* find_field(const OrderedJson& object, const char* key, JsonType type,
                              const std::string& where) {
  const OrderedJson* field = find_field(object, key);
  if (field) require_type(*field, type, where + key);
  return field;
}

const OrderedJson& field(const OrderedJson& object, const char* key, JsonType type,
                         const std::string& where) {
  const OrderedJson* found = find_field(object, key, type, where);
  if (!found) fail("{}{} is missing", where, key);
  return *found;
}

// Copies an object's non-null fields. Keys in `replaced` get an empty value, to keep their order.
Value read_fields(const OrderedJson& object, std::initializer_list<std::string_view> replaced) {
  Value fields = Value::dict();
  for (const auto& [key, value] : object.get_ref<const OrderedJson::object_t&>()) {
    if (value.is_null() || (key == "tool_calls" && value.empty())) continue;
    const bool later = std::find(replaced.begin(), replaced.end(), key) != replaced.end();
    fields.as_dict().set(Text(key, kOptional),
                         later ? Value() : Value::from_json(value, kOptional));
  }
  return fields;
}

Value merged(const Value& into, const Value& from) {
  const jinja::Dict& entries = from.as_dict();
  for (size_t i = 0; i < entries.size(); ++i) into.as_dict().set(entries.key(i), entries.value(i));
  return into;
}

Value copy_of(const Value& dict) { return merged(Value::dict(), dict); }

// Templates read reasoning under two names, and clients send it under three.
void alias_reasoning(jinja::Dict& fields) {
  for (const char* name : kReasoningKeys) {
    if (const Value* found = fields.find(Text(name))) {
      const Value reasoning = *found;
      if (!fields.find(Text("thinking"))) fields.set("thinking", reasoning);
      return fields.set("reasoning_content", reasoning);
    }
  }
}

}  // namespace

// Models do write arguments that are not JSON, and clients send them back.
OrderedJson parse_arguments(const std::string& text) {
  if (text.empty()) return OrderedJson::object();
  try {
    return parse_ordered_json(text, "arguments");
  } catch (const Error&) {
    return nullptr;
  }
}

bool has_role(const OrderedJson& message, const char* role) {
  return message.contains("role") && message["role"] == role;
}

bool is_message_key(std::string_view key) {
  constexpr std::array kKeys = {"role", "content", "name", "tool_calls", "tool_call_id"};
  return std::ranges::count(kKeys, key) + std::ranges::count(kReasoningKeys, key) > 0;
}

std::string string_at(const OrderedJson& object, const char* key) {
  const OrderedJson* found = find_field(object, key);
  return found && found->is_string() ? found->get<std::string>() : "";
}

std::string reasoning_text(const OrderedJson& message) {
  for (const char* key : kReasoningKeys) {
    if (std::string text = string_at(message, key); !text.empty()) return text;
  }
  return {};
}

const OrderedJson& tool_calls(const OrderedJson& message) {
  static const OrderedJson kNone = OrderedJson::array();
  const OrderedJson* calls = find_field(message, "tool_calls");
  return calls && calls->is_array() && has_role(message, "assistant") ? *calls : kNone;
}

std::string call_name(const OrderedJson& call) {
  const OrderedJson* function = find_field(call, "function");
  return function ? string_at(*function, "name") : "";
}

OrderedJson text_part(std::string text) { return {{"type", "text"}, {"text", std::move(text)}}; }

std::string message_text(const OrderedJson& message, const std::string& where) {
  const OrderedJson* content = find_field(message, "content");
  if (!content) return {};
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array()) {
    fail("{}.content must be a string or a list of parts, not {}", where, content->type_name());
  }
  std::string text;
  for (size_t i = 0; i < content->size(); ++i) {
    const OrderedJson& part = (*content)[i];
    const std::string name = fmt::format("{}.content[{}]", where, i);
    require_type(part, JsonType::object, name);
    const auto type = field(part, "type", JsonType::string, name + ".").get<std::string>();
    if (type != "text") {
      fail("{} has the type {}; only text parts are supported", name, quote(type));
    }
    if (i > 0) text += '\n';
    text += field(part, "text", JsonType::string, name + ".").get_ref<const std::string&>();
  }
  return text;
}

Conversation::Conversation(const OrderedJson& request) : parts_(kOptional + 1) {
  require_type(request, JsonType::object, "the request");
  const OrderedJson& messages = field(request, "messages", JsonType::array, "");
  if (messages.empty()) fail("messages is empty; give at least one");
  for (const OrderedJson& message : messages) {
    turns_.push_back(read_turn(message, fmt::format("messages[{}]", turns_.size())));
  }
  if (const auto* tools = find_field(request, "tools", JsonType::array, "");
      tools && !tools->empty()) {
    jinja::Vector<Value> items;
    for (const OrderedJson& tool : *tools) {
      const std::string where = fmt::format("tools[{}]", items.size());
      require_type(tool, JsonType::object, where);
      items.push_back(Value::from_json(tool, tool.empty() ? kOptional : add_part(where)));
    }
    tools_ = Value::sequence(std::move(items));
  }
  if (const auto* flag = find_field(request, "add_generation_prompt", JsonType::boolean, "")) {
    add_generation_prompt_ = flag->get<bool>();
  }
  if (const auto* options = find_field(request, "chat_template_kwargs", JsonType::object, "")) {
    for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
      if (options->contains(name)) {
        fail("chat_template_kwargs cannot set '{}'; give it at the top of the request", name);
      }
    }
    options_ = Value::from_json(*options, kOptional);
  }
}

Origin Conversation::add_part(std::string name, bool is_content) {
  parts_.push_back({std::move(name), is_content});
  return Origin(parts_.size() - 1);
}

Conversation::Turn Conversation::read_turn(const OrderedJson& message, const std::string& where) {
  require_type(message, JsonType::object, where);
  const auto role = field(message, "role", JsonType::string, where + ".").get<std::string>();
  if (std::find(kRoles.begin(), kRoles.end(), role) == kRoles.end()) {
    fail("{}.role is {}; use system, developer, user, assistant or tool", where, quote(role));
  }
  Turn turn{read_fields(message, {"role", "content", "tool_calls"}), {}, kOptional, {}};
  turn.fields.as_dict().set("role", Text(role));
  alias_reasoning(turn.fields.as_dict());
  if (const auto* calls = find_field(message, "tool_calls", JsonType::array, where + ".")) {
    for (const OrderedJson& call : *calls) {
      turn.calls.push_back(
          read_call(call, fmt::format("{}.tool_calls[{}]", where, turn.calls.size())));
    }
  }
  const std::string content = message_text(message, where);
  // Many formats have no place for what an assistant says beside its calls.
  if (!content.empty() && turn.calls.empty()) {
    turn.origin = add_part(fmt::format("the {} message {}", role, where), true);
  }
  turn.content = Text(content, turn.origin);
  return turn;
}

Conversation::Call Conversation::read_call(const OrderedJson& call, const std::string& where) {
  require_type(call, JsonType::object, where);
  const OrderedJson& function = field(call, "function", JsonType::object, where + ".");
  const OrderedJson& name = field(function, "name", JsonType::string, where + ".function.");
  if (name == "") flaw_ = where + ".function.name is empty";
  Call result{
      read_fields(call, {"function"}), read_fields(function, {"name", "arguments"}), {}, {}};
  result.function.as_dict().set("name", Value::from_json(name, add_part(where)));

  const OrderedJson* given = find_field(function, "arguments");
  const bool is_object = given && given->is_object();
  if (given && !is_object && !given->is_string()) {
    flaw_ = fmt::format("{}.function.arguments must be a JSON string or object, not {}", where,
                        given->type_name());
    return result;
  }
  const std::string text = given && !is_object ? given->get<std::string>() : "";
  const OrderedJson parsed = parse_arguments(text);
  const OrderedJson& object = is_object ? *given : parsed;
  const bool is_empty = object.is_object() && object.empty();
  const Origin origin = is_empty ? kOptional : add_part(where + ".function.arguments");
  if (object.is_object()) result.arguments_object = Value::from_json(object, origin);
  result.arguments_text =
      text.empty() ? Text(to_json(*result.arguments_object).view(), origin) : Text(text, origin);
  return result;
}

std::vector<Conversation::Shape> Conversation::shapes() const {
  using Arguments = Shape::Arguments;
  const bool has_calls = std::any_of(turns_.begin(), turns_.end(),
                                     [](const Turn& turn) { return !turn.calls.empty(); });
  std::vector<Shape> all;
  for (const bool as_parts : {false, true}) {
    for (const bool null : {false, true}) {
      for (const auto arguments :
           {Arguments::object, Arguments::string, Arguments::printable_object}) {
        if (has_calls || (!null && arguments == Arguments::printable_object)) {
          all.push_back({arguments, null, as_parts});
        }
      }
    }
  }
  // A template that was written for tools alone loops over them without asking if there are any.
  for (size_t i = 0, count = all.size(); i < count && !has_tools(); ++i) {
    if (all[i].content_as_parts) continue;
    all.push_back(all[i]);
    all.back().list_for_no_tools = true;
  }
  return all;
}

Value Conversation::shaped(const Turn& turn, Shape shape, const Text& content) {
  Value message = copy_of(turn.fields);
  if (shape.null_for_no_content && content.empty() && !turn.calls.empty()) {
    message.as_dict().set("content", Value::none().unprintable());
  } else if (shape.content_as_parts) {
    const Value part = Value::dict();
    part.as_dict().set("type", Text("text"));
    part.as_dict().set("text", content);
    message.as_dict().set("content", Value::sequence({part.unprintable()}));
  } else {
    message.as_dict().set("content", content);
  }
  if (turn.calls.empty()) return message;

  jinja::Vector<Value> calls;
  for (const Call& call : turn.calls) {
    Value arguments = call.arguments_text;
    if (call.arguments_object && shape.arguments != Shape::Arguments::string) {
      arguments = *call.arguments_object;
      if (shape.arguments == Shape::Arguments::object) arguments = arguments.unprintable();
    }
    const Value function = copy_of(call.function);
    function.as_dict().set("arguments", arguments);
    calls.push_back(copy_of(call.fields));
    calls.back().as_dict().set("function", function);
  }
  message.as_dict().set("tool_calls", Value::sequence(std::move(calls)));
  return message;
}

void Conversation::define(const Value& variables, Shape shape,
                          const std::vector<Origin>& replaced) const {
  jinja::Vector<Value> messages;
  for (const Turn& turn : turns_) {
    const bool replace = std::binary_search(replaced.begin(), replaced.end(), turn.origin);
    messages.push_back(shaped(turn, shape, replace ? Text("word", turn.origin) : turn.content));
  }
  jinja::Dict& dict = variables.as_dict();
  dict.set("messages", Value::sequence(std::move(messages)));
  dict.set("tools", shape.list_for_no_tools ? Value::sequence({}) : tools_);
  dict.set("documents", Value::none());
  dict.set("add_generation_prompt", Value::boolean(add_generation_prompt_));
  merged(variables, options_);
}

std::vector<Origin> Conversation::missing_from(const Text& prompt) const {
  std::vector<bool> shown(parts_.size());
  for (const Text::Span& span : prompt.request_spans()) shown[span.origin] = true;
  std::vector<Origin> missing;
  for (Origin origin = kOptional + 1; origin < parts_.size(); ++origin) {
    if (!shown[origin]) missing.push_back(origin);
  }
  return missing;
}

}  // namespace puna
