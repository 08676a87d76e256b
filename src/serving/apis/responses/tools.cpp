#include "serving/apis/responses/tools.h"

#include "serving/apis/reading.h"
#include "text/grammar/parsers/lark.h"
#include "text/grammar/parsers/regex.h"

namespace puna::serving::openai {
namespace {

constexpr size_t kMostResponseTools = 1024;
constexpr const char* kCustomArgument = "input";

// The schema of a custom tool's function. The model reads a Lark grammar in the description, and
// is held to it by the pattern.
OrderedJson custom_parameters(Fields& tool, bool is_demanded) {
  OrderedJson input = {{"type", "string"}, {"description", "The tool's whole input."}};
  std::optional<Fields> format = tool.object("format");
  if (format && format->one_of("type", {"text", "grammar"}) == "grammar") {
    const std::string definition = format->required_text("definition");
    const bool is_lark = format->one_of("syntax", {"lark", "regex"}) != "regex";
    if (is_lark) input["description"] = "Text that follows this Lark grammar:\n" + definition;
    try {
      const std::string pattern = is_lark ? lark_to_regex(definition) : definition;
      Expressions alone;  // inside the group below, "a)|(b" would pass
      parse_regex(alone, pattern);
      input["pattern"] = "^(?:" + pattern + ")$";
    } catch (const Error& error) {
      if (is_demanded)
        format->refuse("definition", fmt::format("cannot be enforced ({})", error.what()));
      format->hint("definition", fmt::format("cannot be enforced ({})", error.what()),
                   "only shown to the model");
    }
  }
  return {{"type", "object"},
          {"properties", {{kCustomArgument, std::move(input)}}},
          {"required", {kCustomArgument}}};
}

// The length of the escape with which `json` starts. A surrogate pair counts as one.
size_t escape_size(std::string_view json) {
  if (!json.starts_with("\\u")) return 2;
  const bool is_pair = json.size() > 3 && (json[2] == 'd' || json[2] == 'D') && json[3] > '7';
  return is_pair ? 12 : 6;
}

}  // namespace

void ToolSet::add(Fields& holder, bool may_repeat) {
  if (const auto choice = holder.json().find("tool_choice"); choice != holder.json().end()) {
    const OrderedJson name = choice->is_object() ? choice->value("name", OrderedJson()) : *choice;
    if (name.is_string()) demanded_ = name;
  }
  for (Fields& tool : holder.objects("tools")) {
    if (tool.text("type") != "namespace") {
      add_tool(tool, "", "", may_repeat);
      continue;
    }
    const std::string name_space = tool.required_text("name");
    // The first tool alone carries the namespace's description, which may be pages long.
    std::string preface = tool.text("description").value_or("");
    if (!preface.empty()) preface = fmt::format("About the {} tools: {}\n\n", name_space, preface);
    for (Fields& inner : tool.objects("tools")) {
      add_tool(inner, name_space, std::exchange(preface, {}), may_repeat);
    }
    end_tool(tool);
  }
}

void ToolSet::add_tool(Fields& tool, const std::string& name_space, const std::string& preface,
                       bool may_repeat) {
  const std::string type = tool.text("type").value_or("function");
  const bool is_search = type == "tool_search" && tool.text("execution") == "client";
  if (type != "function" && type != "custom" && !is_search) {
    built_in_type_ = type;
    return hint_built_in_tool(tool, type);
  }
  const Kind kind = is_search ? Kind::search : type == "custom" ? Kind::custom : Kind::function;
  const std::string name = is_search ? type : tool.required_text("name");
  const std::string flat_name = function_name(name_space, name);
  if (!tools_.try_emplace(flat_name, Tool{kind, name, name_space}).second) {
    if (may_repeat) return;
    fail("two tools have the name {}", quote(flat_name));
  }
  if (tools_.size() > kMostResponseTools) fail("there may be up to {} tools", kMostResponseTools);

  OrderedJson function = {{"name", flat_name}};
  if (const auto description = tool.text("description"); description || !preface.empty()) {
    function["description"] = preface + description.value_or("");
  }
  if (kind == Kind::custom) {
    const bool is_demanded = demanded_ == name || demanded_ == "required";
    function["parameters"] = custom_parameters(tool, is_demanded);
    if (tool.is_strict() || is_demanded)
      function["strict"] = true;  // refuses a pattern that cannot be enforced
  } else {
    for (const char* key : {"parameters", "strict"}) {
      if (const OrderedJson* value = tool.find(key)) function[key] = *value;
    }
  }
  functions_.push_back({{"type", "function"}, {"function", std::move(function)}});
  tool.accept({"defer_loading"});  // every tool is shown from the start
  end_tool(tool);
}

std::string ToolSet::function_name(const std::string& name_space, const std::string& name) const {
  // "functions" is the namespace of the tools that have none.
  const bool is_plain = name_space.empty() || name_space == "functions";
  std::string flat = is_plain ? name : name_space + (name_space.ends_with("__") ? "" : "__") + name;
  const auto is_taken = [&] {
    const auto found = tools_.find(flat);
    return found != tools_.end() &&
           (found->second.name != name || found->second.name_space != name_space);
  };
  while (is_taken()) flat += '_';
  return flat;
}

void ToolSet::offer(Fields& fields, ChatRequest& chat) const {
  chat.tools = functions_;
  read_tool_choice(fields, chat, [&](Fields& choice) -> std::optional<std::string> {
    const std::string type = choice.text("type").value_or("function");
    if (type == "tool_search" && tools_.contains(type)) return type;
    if (type != "function" && type != "custom") return std::nullopt;
    const std::string name = choice.object("function").value_or(choice).required_text("name");
    if (const auto name_space = choice.text("namespace")) return function_name(*name_space, name);
    const auto has_name = [&](const auto& known) { return known.second.name == name; };
    if (tools_.contains(name) || std::ranges::count_if(tools_, has_name) != 1) return name;
    return std::ranges::find_if(tools_, has_name)->first;
  });
  if (chat.tool_choice == ChatRequest::ToolChoice::required && tools_.empty() &&
      !built_in_type_.empty()) {
    refuse_built_in_tool(fields, built_in_type_);
  }
}

OrderedJson custom_arguments(const std::string& input) { return {{kCustomArgument, input}}; }

std::string CustomInputDecoder::add(std::string_view arguments) {
  for (; quotes_ < 3 && !arguments.empty(); arguments.remove_prefix(1)) {
    if (arguments[0] == '"') ++quotes_;
  }
  if (quotes_ != 3) return {};
  pending_ += arguments;
  size_t whole = 0;
  while (whole < pending_.size() && pending_[whole] != '"') {
    const std::string_view rest = std::string_view(pending_).substr(whole);
    const size_t size = rest[0] == '\\' ? escape_size(rest) : 1;
    if (size > rest.size()) break;
    whole += size;
  }
  if (whole < pending_.size() && pending_[whole] == '"') ++quotes_;
  const std::string json = '"' + pending_.substr(0, whole) + '"';
  pending_.erase(0, whole);
  return parse_json(json, "a custom tool's input").get<std::string>();
}

}  // namespace puna::serving::openai
