#include "text/chat/template.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "text/chat/built_in.h"
#include "text/chat/messages.h"
#include "text/jinja/render.h"

namespace puna {
namespace {

using SpecialTokens = std::map<std::string, std::string>;

// A path that cannot be examined counts as present, so that reading it tells why.
bool may_exist(const Path& path) {
  std::error_code error;
  return exists(path, error) || error;
}

Json read_if_present(const Path& path) {
  return may_exist(path) ? read_json_object(path) : Json::object();
}

std::string read_template(const Path& path) {
  return read_text(path, jinja::Limits().source_bytes);
}

// A token is a string, or an AddedToken object.
void add_token(SpecialTokens& tokens, const std::string& name, const Json& token) {
  const Json& spelling = token.is_object() && token.contains("content") ? token["content"] : token;
  if (spelling.is_string()) tokens[name] = spelling.get<std::string>();
  if (spelling.is_null()) tokens.erase(name);
}

void add_tokens(SpecialTokens& tokens, const Json& settings) {
  for (const auto& [key, value] : settings.get_ref<const Json::object_t&>()) {
    if (key.ends_with("_token")) add_token(tokens, key, value);
    if (key != "extra_special_tokens" || !value.is_object()) continue;
    for (const auto& [name, token] : value.get_ref<const Json::object_t&>()) {
      add_token(tokens, name, token);
    }
  }
}

SpecialTokens folder_tokens(const Path& folder, const Json& config) {
  SpecialTokens tokens;
  add_tokens(tokens, config);
  // transformers reads the older file only for configs that predate this key.
  if (!config.contains("added_tokens_decoder")) {
    add_tokens(tokens, read_if_present(folder / "special_tokens_map.json"));
  }
  return tokens;
}

SpecialTokens gguf_tokens(const Metadata& metadata) {
  // The format does spell it "seperator".
  constexpr std::pair<const char*, const char*> kNames[] = {
      {"bos", "bos"},       {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"},
      {"seperator", "sep"}, {"cls", "cls"}, {"mask", "mask"}};
  SpecialTokens tokens;
  for (const auto& [stored, name] : kNames) {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", stored);
    const auto id = metadata.find_integer(key);
    // Converters have written -1, signed or not, for a token that the model lacks.
    if (!id || *id == -1 || *id == UINT32_MAX) continue;
    const Metadata::Strings& spellings = metadata.strings("tokenizer.ggml.tokens");
    if (uint64_t(*id) >= spellings.size()) {
      // Converters also copy stale ids of the tokens that no chat needs.
      if (std::string_view(name) != "bos" && std::string_view(name) != "eos") continue;
      fail("{} is {}, but there are only {} tokens", key, *id, spellings.size());
    }
    tokens[std::string(name) + "_token"] = spellings[size_t(*id)];
  }
  return tokens;
}

// The config's `chat_template` is one template, a list of named ones, or a map from names.
std::optional<std::string> config_template(const Json& given, const std::string& name) {
  if (given.is_string()) {
    return name == "default" ? std::optional(given.get<std::string>()) : std::nullopt;
  }
  const Json* found = given.contains(name) ? &given[name] : nullptr;
  bool valid = given.is_structured();
  for (size_t i = 0; valid && given.is_array() && i < given.size(); ++i) {
    valid = given[i].contains("name") && given[i].contains("template");
    if (valid && given[i]["name"] == name) found = &given[i]["template"];
  }
  if (!valid || (found && !found->is_string())) {
    fail("chat_template is neither a string nor a list of named templates");
  }
  return found ? std::optional(found->get<std::string>()) : std::nullopt;
}

// Throws if the prompt leaves out a part of the conversation.
jinja::Text render_whole(const std::string& source, const SpecialTokens& tokens,
                         const Conversation& conversation, Conversation::Shape shape) {
  const auto render = [&](const std::vector<jinja::Origin>& replaced) {
    const jinja::Value variables = jinja::Value::dict();
    for (const auto& [name, token] : tokens) variables.as_dict().set(name, jinja::Text(token));
    conversation.define(variables, shape, replaced);
    return jinja::render(source, variables);
  };
  jinja::Text prompt = render({});
  const auto missing = conversation.missing_from(prompt);
  if (missing.empty()) return prompt;
  // A template may consume a message on purpose, such as "/no_think" or old reasoning. So the
  // message counts as lost only if a plain word in its place would vanish too.
  const auto missing_again = conversation.missing_from(render(missing));
  for (const jinja::Origin origin : missing) {
    const Conversation::Part& part = conversation.part(origin);
    if (!part.is_content ||
        std::binary_search(missing_again.begin(), missing_again.end(), origin)) {
      fail("it has no place for {}; leave that out, or use another template", part.name);
    }
  }
  return prompt;
}

}  // namespace

std::optional<ChatTemplate> ChatTemplate::from_folder(const Path& folder) {
  const Path config_file = folder / "tokenizer_config.json";
  const Path file = folder / "chat_template.jinja";
  const Path tool_file = folder / "additional_chat_templates" / "tool_use.jinja";
  const Path processor_file = folder / "chat_template.json";
  ChatTemplate result("the model's chat template");
  try {
    const Json config = read_if_present(config_file);
    const bool has_processor = may_exist(processor_file);
    if (may_exist(file) || may_exist(tool_file)) {
      if (may_exist(file)) result.source_ = read_template(file);
      if (may_exist(tool_file)) result.tool_source_ = read_template(tool_file);
    } else if (const Json given = (has_processor ? read_json_object(processor_file) : config)
                                      .value("chat_template", Json());
               !given.is_null()) {
      with_context((has_processor ? processor_file : config_file).string(), [&] {
        result.source_ = config_template(given, "default").value_or("");
        result.tool_source_ = config_template(given, "tool_use");
      });
    } else {
      return std::nullopt;
    }
    result.special_tokens_ = folder_tokens(folder, config);
  } catch (const Error& error) {
    result.problem_ = error.what();
  }
  return result;
}

std::optional<ChatTemplate> ChatTemplate::from_gguf(const Metadata& metadata) {
  constexpr std::string_view kKey = "tokenizer.chat_template";
  constexpr std::string_view kToolKey = "tokenizer.chat_template.tool_use";
  if (!metadata.has(kKey) && !metadata.has(kToolKey)) return std::nullopt;
  ChatTemplate result("the model's chat template");
  try {
    result.source_ = metadata.find_string(kKey).value_or("");
    result.tool_source_ = metadata.find_string(kToolKey);
    result.special_tokens_ = gguf_tokens(metadata);
    // llama.cpp's converter sometimes writes a format's name in place of a template.
    if (find_built_in_template(result.source_)) {
      const bool adds_bos = metadata.find_flag("tokenizer.ggml.add_bos_token")
                                .value_or(metadata.find_string("tokenizer.ggml.model") == "llama");
      return built_in(result.source_, adds_bos ? result.special_tokens_["bos_token"] : "");
    }
  } catch (const Error& error) {
    result.problem_ = error.what();
  }
  return result;
}

ChatTemplate ChatTemplate::from_file(const Path& file, const Path& model_folder) {
  ChatTemplate result = from_file(file, Metadata());
  result.special_tokens_ =
      folder_tokens(model_folder, read_if_present(model_folder / "tokenizer_config.json"));
  return result;
}

ChatTemplate ChatTemplate::from_file(const Path& file, const Metadata& metadata) {
  ChatTemplate result("the chat template " + file.string());
  result.source_ = read_template(file);
  result.special_tokens_ = gguf_tokens(metadata);
  return result;
}

ChatTemplate ChatTemplate::from_source(std::string source) {
  ChatTemplate result("the chat template");
  result.source_ = std::move(source);
  result.special_tokens_ = {{"bos_token", ""}, {"eos_token", ""}};
  return result;
}

ChatTemplate ChatTemplate::built_in(std::string_view name, const std::string& bos) {
  const std::optional<BuiltInTemplate> found = find_built_in_template(name);
  if (!found) {
    fail("there is no built-in chat template {}; the names are {}", quote(name),
         fmt::join(built_in_template_names(), ", "));
  }
  ChatTemplate result(fmt::format("the chat template {}", name));
  result.source_ = found->source;
  result.end_of_turn_ = found->end_of_turn;
  result.special_tokens_["bos_token"] = bos;
  return result;
}

MarkedText ChatTemplate::render(std::span<const Message> messages) const {
  OrderedJson list = OrderedJson::array();
  for (const auto& [role, content] : messages)
    list.push_back({{"role", role}, {"content", content}});
  return render(OrderedJson{{"messages", std::move(list)}});
}

MarkedText ChatTemplate::render(const OrderedJson& request) const {
  if (!problem_.empty()) fail("{} cannot be used: {}", origin_, problem_);
  const jinja::Sandbox sandbox;  // one budget for all the shapes
  const Conversation conversation(request);
  if (!conversation.flaw().empty()) throw Misfit(conversation.flaw());
  const std::string& source = conversation.has_tools() && tool_source_ ? *tool_source_ : source_;
  if (source.empty()) {
    fail("{} is empty, or none is named 'default'; use another template", origin_);
  }
  std::string reason;
  for (const Conversation::Shape shape : conversation.shapes()) {
    try {
      return render_whole(source, special_tokens_, conversation, shape).marked();
    } catch (const Error& error) {
      // The first such shape is what transformers would be given, so its error says the most.
      if (reason.empty() && shape.arguments == Conversation::Shape::Arguments::printable_object) {
        reason = error.what();
      }
    }
  }
  // Another form of the conversation would only run out of steps again.
  if (jinja::Budget::is_spent()) fail("{}: {}", origin_, reason);
  fail<Misfit>("{}: {}", origin_, reason);
}

}  // namespace puna
