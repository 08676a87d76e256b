#include "serving/apis/reading.h"

namespace puna::serving {
namespace {

using Kind = Constraint::Kind;
using Type = OrderedJson::value_t;

constexpr size_t kMostPrompts = 2048;

// Of llama-server's trigger types, 0 (a token) and 1 (a word) are supported, and its patterns not.
std::vector<std::string> read_triggers(Fields& fields) {
  std::vector<std::string> words;
  std::vector<Fields> triggers = fields.objects("grammar_triggers");
  fields.accept({"preserved_tokens"});
  if (!fields.flag("grammar_lazy").value_or(false)) return words;
  if (triggers.empty()) fields.refuse("grammar_triggers", "is missing, and grammar_lazy needs it");
  for (Fields& trigger : triggers) {
    trigger.integer("type", 0, 1);
    words.push_back(trigger.required_text("value"));
  }
  return words;
}

std::string chosen_name(Fields& choice) {
  choice.one_of("type", {"function"});
  return choice.object("function").value_or(choice).required_text("name");
}

}  // namespace

Token read_id(const OrderedJson& id, const ServedModel& model, const Fields& fields,
              std::string_view key) {
  if (id.is_number_integer() && id >= 0 && id < model.vocabulary()) return id.get<Token>();
  fields.refuse(key, fmt::format("has {}, which is not a token id from 0 to {}", quote(to_text(id)),
                                 model.vocabulary() - 1));
}

std::vector<Token> read_ids(Fields& fields, std::string_view key, const ServedModel& model) {
  std::vector<Token> ids;
  if (const OrderedJson* list = fields.find(key, Type::array)) {
    for (const OrderedJson& id : *list) ids.push_back(read_id(id, model, fields, key));
  }
  return ids;
}

std::vector<const OrderedJson*> list_prompts(Fields& fields, std::string_view key) {
  const OrderedJson& given = fields.get(key);
  const auto is_number = [](const OrderedJson& item) { return item.is_number(); };
  if (!given.is_array() || std::any_of(given.begin(), given.end(), is_number)) return {&given};
  if (given.empty() || given.size() > kMostPrompts) {
    fields.refuse(key,
                  fmt::format("has {} items, but must have 1 to {}", given.size(), kMostPrompts));
  }
  std::vector<const OrderedJson*> prompts;
  for (const OrderedJson& item : given) prompts.push_back(&item);
  return prompts;
}

std::vector<Token> encode_prompt(const OrderedJson& prompt, const ServedModel& model,
                                 const Fields& fields, std::string_view key) {
  if (!prompt.is_string() && !prompt.is_array()) {
    fields.refuse(key, fmt::format("must hold text or token ids, not {}", prompt.type_name()));
  }
  std::vector<Token> tokens;
  bool is_first = true;
  for (const OrderedJson& part : prompt) {  // a lone text is its own one part
    const EncodeOptions options{.add_ends = std::exchange(is_first, false), .special = true};
    if (part.is_string()) {
      std::ranges::copy(model.tokenizer.encode(part.get_ref<const std::string&>(), options),
                        std::back_inserter(tokens));
    } else {
      tokens.push_back(read_id(part, model, fields, key));
    }
  }
  return tokens;
}

std::string read_parts(Fields& fields, std::string_view key, Keys types) {
  const OrderedJson* content = fields.find(key);
  if (content == nullptr || !content->is_array()) return fields.text(key).value_or("");
  std::string text;
  for (Fields& part : fields.objects(key)) {
    part.one_of("type", types);
    text += (text.empty() ? "" : "\n") + part.required_text("text");
  }
  return text;
}

void set_constraint(std::optional<Constraint>& constraint, Constraint another) {
  if (constraint && constraint->kind == another.kind && constraint->source == another.source)
    return;
  if (constraint) fail("give only one of a grammar, a regex, a list of choices and a JSON format");
  constraint = std::move(another);
}

void read_format(Fields& format, std::optional<Constraint>& constraint) {
  format.get("type");
  const std::string type = *format.one_of("type", {"text", "json_object", "json_schema"});
  std::optional<Fields> nested = format.object("json_schema");
  Fields& holder = nested ? *nested : format;
  holder.accept({"name", "description", "strict"});
  const OrderedJson* schema = type == "text"          ? nullptr
                              : type == "json_schema" ? &holder.get("schema")
                                                      : holder.find("schema");
  holder.end_exactly();
  format.end_exactly();
  if (type == "text") return;
  set_constraint(constraint, {Kind::schema, schema ? to_text(*schema) : R"({"type":"object"})"});
}

std::optional<Constraint> read_constraint(Fields& fields) {
  std::optional<Constraint> constraint;
  const auto read = [&](Fields& from, std::string_view key, Kind kind) {
    const OrderedJson* value = kind == Kind::grammar || kind == Kind::regex
                                   ? from.find(key, Type::string)
                                   : from.find(key);
    if (value == nullptr || (*value == "" && kind != Kind::regex)) return;
    set_constraint(constraint,
                   {kind, value->is_string() ? value->get<std::string>() : to_text(*value)});
  };
  std::optional<Fields> outputs = fields.object("structured_outputs");
  for (const auto& [name, kind] : {std::pair("grammar", Kind::grammar),
                                   {"regex", Kind::regex},
                                   {"choice", Kind::choices},
                                   {"json", Kind::schema}}) {
    read(fields, kind == Kind::schema ? "json_schema" : name, kind);
    read(fields, std::string("guided_") + name, kind);
    if (outputs) read(*outputs, name, kind);
  }
  for (const std::string& key : fields.spellings({"grammar_string"}))
    read(fields, key, Kind::grammar);
  if (outputs) outputs->end_exactly();
  if (auto format = fields.object("response_format")) read_format(*format, constraint);
  std::vector<std::string> triggers = read_triggers(fields);
  if (constraint) constraint->triggers = std::move(triggers);
  return constraint;
}

void set_effort(ChatRequest& chat, const std::optional<std::string>& effort) {
  if (effort == "none") {
    chat.reasons = false;
  } else if (effort) {
    chat.variables["reasoning_effort"] = *effort;
  }
}

void limit_reasoning(ChatRequest& chat, std::optional<int> budget) {
  if (budget >= 0)
    chat.reasoning_budget = std::min(*budget, chat.reasoning_budget.value_or(*budget));
}

void read_template_options(Fields& fields, ChatRequest& chat) {
  if (auto variables = fields.object("chat_template_kwargs")) {
    chat.variables = variables->json();
    chat.reasons = variables->flag("enable_thinking");
  }
  chat.continues_last_message =
      fields.flag("continue_final_message").value_or(chat.continues_last_message);
  chat.adds_generation_prompt =
      fields.flag("add_generation_prompt").value_or(true) || chat.continues_last_message;
  const std::string format = fields.text("reasoning_format").value_or("auto");
  chat.separates_reasoning = format != "none";
  if (format != "auto" && format != "deepseek" && format != "none") {
    fields.hint("reasoning_format",
                fmt::format("is {}, and not auto, deepseek or none", quote(format)));
  }
  for (const char* key :
       {"reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens"}) {
    if (const auto budget = fields.integer(key, -1); budget >= 0) chat.reasoning_budget = budget;
  }
  for (const std::string& key :
       fields.spellings({"thinking_budget", "thinking_token_budget", "max_thinking_tokens"})) {
    limit_reasoning(chat, fields.integer(key, -1));
  }
}

void read_function_tools(Fields& fields, ChatRequest& chat) {
  for (Fields& tool : fields.objects("tools")) {
    if (const std::string type = tool.text("type").value_or("");
        type.empty() || type == "function") {
      chat.tools.push_back(tool.json());
    } else {
      tool.hint("type", fmt::format("is {}, a tool that is not a function", quote(type)),
                "left out");
    }
  }
}

void add_images(Fields& message, OrderedJson& content) {
  const OrderedJson* images = message.find("images", Type::array);
  if (images == nullptr || images->empty()) return;
  if (!content.is_array()) {
    OrderedJson text = std::exchange(content, OrderedJson::array());
    if (!text.is_null() && text != "")
      content.push_back({{"type", "text"}, {"text", std::move(text)}});
  }
  for (const OrderedJson& image : *images) {
    const std::string url = image.is_string() ? "data:;base64," + image.get<std::string>() : "";
    content.push_back({{"type", "image_url"}, {"image_url", {{"url", url}}}});
  }
}

void read_tool_choice(Fields& fields, ChatRequest& chat, const ChosenName& name_of) {
  using Choice = ChatRequest::ToolChoice;
  chat.parallel_calls = fields.flag("parallel_tool_calls").value_or(true);
  const OrderedJson* given = fields.find("tool_choice");
  if (given == nullptr) {
    // Under these names, `end` refuses a demand for a call, but would take "none" for "off".
    for (const std::string& key : fields.spellings({"tool_choice", "function_call"})) {
      if (fields.json().at(key) != "none") continue;
      fields.accept({key});
      chat.tool_choice = Choice::none;
    }
    return;
  }
  std::optional<std::string> mode = "required";
  std::string built_in_type;
  const auto choose = [&](Fields& tool) {
    if (std::optional<std::string> name = name_of ? name_of(tool) : chosen_name(tool)) {
      chat.chosen_tools.push_back(std::move(*name));
    } else {
      built_in_type = tool.required_text("type");
    }
  };
  if (!given->is_object()) {
    mode = fields.one_of("tool_choice", {"auto", "none", "required"});
  } else if (Fields choice = fields.required_object("tool_choice");
             choice.text("type") == "allowed_tools") {
    Fields allowed = choice.object("allowed_tools").value_or(choice);
    mode = allowed.one_of("mode", {"auto", "required"});
    for (Fields& tool : allowed.objects("tools")) choose(tool);
    if (chat.chosen_tools.empty() && built_in_type.empty()) allowed.refuse("tools", "is empty");
  } else {
    choose(choice);
    chat.parallel_calls = false;
  }
  if (chat.chosen_tools.empty() && !built_in_type.empty()) {
    if (mode == "required") refuse_built_in_tool(fields, built_in_type);
    mode = "none";
  }
  chat.tool_choice = mode == "none"       ? Choice::none
                     : mode == "required" ? Choice::required
                                          : Choice::automatic;
}

void hint_built_in_tool(Fields& tool, const std::string& type) {
  tool.hint("type", fmt::format("is {}, a built-in tool that Puna lacks", quote(type)), "left out");
}

void refuse_built_in_tool(const Fields& fields, const std::string& type) {
  fields.refuse("tool_choice",
                fmt::format("demands {}, a built-in tool that Puna lacks", quote(type)));
}

void end_tool(const Fields& tool) {
  if (!tool.is_strict()) tool.end_without_reply();
}

OrderedJson media_part(const std::string& type) { return {{"type", type}}; }

OrderedJson tool_call(const std::string& id, const std::string& name, OrderedJson arguments) {
  return {{"id", id},
          {"type", "function"},
          {"function", {{"name", name}, {"arguments", std::move(arguments)}}}};
}

bool read_stream_options(Fields& fields) {
  std::optional<Fields> options = fields.object("stream_options");
  if (!options) return false;
  const bool includes_usage = options->flag("include_usage").value_or(false);
  options->accept({"include_obfuscation", "continuous_usage_stats"});
  options->end();
  return includes_usage;
}

void accept_openai_bookkeeping(Fields& fields) {
  fields.accept({"user", "metadata", "client_metadata", "store", "service_tier",
                 "safety_identifier", "prompt_cache_key", "prompt_cache_retention",
                 "prompt_cache_options", "prediction", "storage_routing", "keep_alive", "priority",
                 "request_id"});
}

}  // namespace puna::serving
