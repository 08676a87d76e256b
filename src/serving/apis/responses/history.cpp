#include "serving/apis/responses/history.h"

#include <fmt/format.h>

#include "serving/apis/errors.h"
#include "serving/apis/reading.h"
#include "serving/apis/responses/store.h"

namespace puna::serving::openai {
namespace {

// The most text that one response may store.
constexpr size_t kMostStoredBytes = size_t{16} << 20;
constexpr std::string_view kNotStored =
    "is not stored: it was made with another API key or with store false, or it has been deleted, "
    "or has expired";

// `kind` is "response", "history" or "item".
std::string store_key(std::string_view kind, const std::string& id) {
  return fmt::format("{} {}", kind, id);
}

// Null if it is not stored.
OrderedJson find_stored(const ApiRequest& api, std::string_view kind, const std::string& id) {
  const auto text = api.store ? api.store->get(api.owner, store_key(kind, id)) : nullptr;
  if (!text) return nullptr;
  api.memory->add_input(text->size(), parsed_json_bytes(*text));
  return parse_ordered_json(*text, "a stored response");
}

OrderedJson chat_part(Fields& part) {
  const std::string type = part.text("type").value_or("text");
  if (type == "refusal") return text_part(part.required_text("refusal"));
  if (type.ends_with("text")) return text_part(part.required_text("text"));
  if (type == "input_image" || type == "computer_screenshot") return media_part("image_url");
  return media_part(type == "input_file" ? "file" : type);
}

// A text, or a list of parts. A built-in tool's output may be other JSON, which the model reads.
OrderedJson chat_content(Fields& item, std::string_view key, bool may_be_json = false) {
  const OrderedJson* given = item.find(key);
  if (given == nullptr) return "";
  if (may_be_json && given->is_structured()) {
    if (!given->contains("image_url") && !given->contains("file_id")) return to_text(*given);
    return OrderedJson::array({media_part("image_url")});
  }
  if (!given->is_array()) return item.required_text(key);
  OrderedJson parts = OrderedJson::array();
  for (Fields& part : item.objects(key)) parts.push_back(chat_part(part));
  return parts;
}

// The first of these fields that the item has.
const OrderedJson* find_any(Fields& item, Keys keys) {
  for (const std::string_view key : keys) {
    if (const OrderedJson* value = item.find(key)) return value;
  }
  return nullptr;
}

std::string as_text(const OrderedJson& json) {
  return json.is_string() ? json.get<std::string>() : to_text(json);
}

}  // namespace

History::History(ApiRequest& api, ToolSet& tools) : api_(api), tools_(tools) {
  Fields& fields = api.fields();
  if (const auto id = fields.text("previous_response_id"); id && !id->empty()) {
    read_previous(*id);
    if (fields.find("input") == nullptr) return;
  }
  if (fields.get("input").is_array()) {
    for (Fields& item : fields.objects("input")) read_item(item);
  } else {
    messages_.push_back({{"role", "user"}, {"content", fields.required_text("input")}});
  }
}

void History::read_previous(const std::string& id) {
  OrderedJson stored = find_stored(api_, "history", id);
  if (stored.is_null()) {
    throw ApiError(400,
                   fmt::format("previous_response_id {} {}; send the whole conversation as input",
                               quote(id), kNotStored),
                   "previous_response_not_found", "previous_response_id");
  }
  messages_ = std::move(stored["messages"]);
  Fields holder(stored, "previous_response_id", &api_.warnings);
  read_tools(holder);
}

void History::read_item(Fields& item) {
  const bool is_bare_id = item.find("role") == nullptr && item.find("id") != nullptr;
  const std::string type = item.text("type").value_or(is_bare_id ? "item_reference" : "message");
  if (type == "message") {
    read_message(item);
  } else if (type == "item_reference") {
    read_reference(item);
  } else if (type == "reasoning") {
    read_reasoning(item);
  } else if (type == "function_call" || type == "custom_tool_call") {
    read_call(item, type);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    add_result(item.required_text("call_id"), chat_content(item, "output"));
  } else if (type == "additional_tools") {
    read_tools(item);
  } else if (type == "tool_search_output") {
    const std::string found = "Found: " + read_tools(item);
    if (const auto id = item.text("call_id")) add_result(*id, found);
  } else if (type.ends_with("_call")) {
    read_built_in_call(item, type);
  } else if (type.ends_with("_call_output")) {
    // OpenAI's reference has a local shell's call_id under `id`.
    add_result(item.required_text(item.find("call_id") ? "call_id" : "id"),
               chat_content(item, "output", true));
  } else if (type.starts_with("input_")) {  // a part of a user's message, without the message
    messages_.push_back({{"role", "user"}, {"content", OrderedJson::array({chat_part(item)})}});
  } else if (item.find("content") != nullptr) {  // such as another agent's message
    item.hint("type", fmt::format("is {}, which is not supported", quote(type)),
              "read as a user's message");
    messages_.push_back({{"role", "user"}, {"content", chat_content(item, "content")}});
  } else {
    item.hint("type", fmt::format("is {}, which is not supported", quote(type)), "left out");
  }
}

void History::read_message(Fields& item) {
  const std::string role = item.required_text("role");
  item.one_of("role", {"user", "assistant", "system", "developer"});
  OrderedJson content = chat_content(item, "content");
  if (role != "assistant") {
    messages_.push_back({{"role", role}, {"content", std::move(content)}});
    return;
  }
  OrderedJson& parts = assistant_turn("content");
  if (content.is_string()) content = OrderedJson::array({text_part(content.get<std::string>())});
  if (parts.is_null()) parts = OrderedJson::array();
  parts.insert(parts.end(), content.begin(), content.end());
}

void History::read_reference(Fields& item) {
  const std::string id = item.required_text("id");
  const OrderedJson stored = find_stored(api_, "item", id);
  if (stored.is_null()) {
    item.hint("id", "is an item_reference to an item that is not stored", "left out");
    if (id.starts_with("msg_")) {
      assistant_turn("content").push_back(text_part("[This message is no longer available.]"));
    }
    return;
  }
  Fields referenced(stored, item.name_of("id"), &api_.warnings);
  read_item(referenced);
}

void History::read_reasoning(Fields& item) {
  std::string text = read_parts(item, "content", {"reasoning_text", "text"});
  if (text.empty()) text = read_parts(item, "summary", {"summary_text"});
  if (!text.empty()) {
    OrderedJson& reasoning = assistant_turn("reasoning_content");
    reasoning = reasoning.is_null() ? text : reasoning.get<std::string>() + "\n" + text;
  } else if (!item.text("encrypted_content").value_or("").empty()) {
    item.hint("encrypted_content", "is reasoning that only its maker can read", "left out");
  }
}

void History::read_call(Fields& item, const std::string& type) {
  add_call(item.required_text("call_id"),
           tools_.function_name(item.text("namespace").value_or(""), item.required_text("name")),
           type == "function_call" ? as_text(item.get("arguments"))
                                   : to_text(custom_arguments(item.required_text("input"))));
}

// A call that the client ran has a call_id, and its output is the next item. A call that a hosted
// service ran has none, and holds its own result.
void History::read_built_in_call(Fields& item, const std::string& type) {
  const std::optional<std::string> call_id = item.text("call_id");
  const std::string id = call_id.value_or(fmt::format("call{:05}", messages_.size()));
  OrderedJson arguments = OrderedJson::object();
  if (const OrderedJson* given = find_any(item, {"arguments", "action", "operation"})) {
    arguments = *given;
  } else {
    for (const char* key : {"actions", "queries", "code", "revised_prompt"}) {
      if (const OrderedJson* value = item.find(key)) arguments[key] = *value;
    }
  }
  add_call(id, item.text("name").value_or(type.substr(0, type.rfind('_'))), as_text(arguments));
  if (call_id) return;
  const OrderedJson* result = find_any(item, {"output", "outputs", "results", "error"});
  if (result == nullptr) {
    item.hint("type", fmt::format("is {}, which has no result", quote(type)),
              "given a placeholder");
  }
  add_result(id, result ? as_text(*result) : "[The result is no longer available.]");
}

std::string History::read_tools(Fields& item) {
  tools_.add(item, true);
  std::vector<std::string> names;
  for (Fields& tool : item.objects("tools")) {
    loaded_tools_.push_back(tool.json());
    const std::string name = tool.text("name").value_or("");
    if (tool.text("type") != "namespace") names.push_back(tools_.function_name("", name));
    for (Fields& inner : tool.objects("tools")) {
      names.push_back(tools_.function_name(name, inner.text("name").value_or("")));
    }
  }
  return names.empty() ? "no tools" : fmt::format("{}", fmt::join(names, ", "));
}

// An assistant's turn comes as several items: its reasoning, its text and each call. Once it has a
// call it goes on, so that no other message parts the call from its result.
OrderedJson& History::assistant_turn(const char* for_key) {
  const bool goes_on =
      !messages_.empty() && messages_.back()["role"] == "assistant" &&
      (for_key == std::string_view("tool_calls") || messages_.back().contains("tool_calls") ||
       !messages_.back().contains("content"));
  if (!goes_on) messages_.push_back({{"role", "assistant"}});
  return messages_.back()[for_key];
}

void History::add_call(const std::string& id, const std::string& name,
                       const std::string& arguments) {
  assistant_turn("tool_calls").push_back(tool_call(id, name, arguments));
}

void History::add_result(const std::string& id, OrderedJson content) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", id}, {"content", std::move(content)}});
}

bool History::store(const OrderedJson& response) {
  for (const OrderedJson& output : response["output"]) {
    Fields item(output, "output", &api_.warnings);
    read_item(item);
  }
  std::string history = to_text({{"messages", messages_}, {"tools", loaded_tools_}});
  std::string whole = to_text(response);
  if (history.size() + whole.size() > kMostStoredBytes) return false;
  const auto put = [&](std::string_view kind, const OrderedJson& named, std::string text) {
    api_.store->put(api_.owner, store_key(kind, named["id"].get<std::string>()), std::move(text));
  };
  for (const OrderedJson& item : response["output"]) put("item", item, to_text(item));
  put("history", response, std::move(history));
  put("response", response, std::move(whole));
  return true;
}

OrderedJson stored_response(ApiRequest& api, const std::string& id) {
  OrderedJson response = find_stored(api, "response", id);
  if (response.is_null())
    throw ApiError(404, fmt::format("the response {} {}", quote(id), kNotStored));
  return response;
}

void erase_response(ApiRequest& api, const std::string& id) {
  // The store may have evicted the response, and kept the conversation, which is used more.
  if (api.store) api.store->erase(api.owner, store_key("history", id));
  const OrderedJson response = stored_response(api, id);
  for (const OrderedJson& item : response["output"]) {
    api.store->erase(api.owner, store_key("item", item["id"].get<std::string>()));
  }
  api.store->erase(api.owner, store_key("response", id));
}

}  // namespace puna::serving::openai
