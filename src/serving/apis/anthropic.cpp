#include <map>

#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::anthropic {
namespace {

using Kind = ReplyPart::Kind;

OrderedJson block_list(Fields& holder, std::string_view key);

// The parts of a chat message for a block of text, a document, a search result or media.
OrderedJson block_parts(Fields& block) {
  const std::string type = block.text("type").value_or("text");
  OrderedJson parts = OrderedJson::array();
  const auto add_text = [&](const std::optional<std::string>& text) {
    if (text) parts.push_back(text_part(*text));
  };
  const auto add_list = [&](Fields& holder) {
    for (OrderedJson& part : block_list(holder, "content")) parts.push_back(std::move(part));
  };
  if (type == "text") {
    add_text(block.required_text("text"));
  } else if (type == "tool_reference") {
    add_text(fmt::format("The tool {} can now be called.", block.required_text("tool_name")));
  } else if (type == "compaction") {
    add_text(block.text("content"));
  } else if (type == "search_result") {
    add_text(block.text("title"));
    add_text(block.text("source"));
    add_list(block);
  } else if (type == "document") {
    add_text(block.text("title"));
    add_text(block.text("context"));
    Fields source = block.required_object("source");
    if (source.text("type") == "text") {
      add_text(source.required_text("data"));
    } else if (source.text("type") == "content") {
      add_list(source);
    } else {
      parts.push_back(media_part(type));
    }
  } else {
    parts.push_back(media_part(type == "image" ? "image_url" : type));
  }
  return parts;
}

// The same for a field that holds a text or a list of blocks.
OrderedJson block_list(Fields& holder, std::string_view key) {
  OrderedJson parts = OrderedJson::array();
  const OrderedJson* given = holder.find(key);
  if (given != nullptr && !given->is_array()) {
    parts.push_back(text_part(holder.required_text(key)));
    return parts;
  }
  for (Fields& block : holder.objects(key)) {
    for (OrderedJson& part : block_parts(block)) parts.push_back(std::move(part));
  }
  return parts;
}

// A hosted tool's result, without the encrypted pages and the files, which are long and unreadable.
OrderedJson readable_result(OrderedJson result) {
  if (result.is_object()) {
    result.erase("encrypted_content");
    if (result.value("type", OrderedJson()) == "base64") result.erase("data");
  }
  if (result.is_structured()) {
    for (OrderedJson& inner : result) inner = readable_result(std::move(inner));
  }
  return result;
}

OrderedJson result_message(Fields& block, const std::string& type) {
  OrderedJson parts = OrderedJson::array();
  if (type == "tool_result" || type == "mcp_tool_result") {
    parts = block_list(block, "content");
  } else {
    parts.push_back(text_part(to_text(readable_result(block.get("content")))));
  }
  if (block.flag("is_error").value_or(false)) {
    if (parts.empty() || !parts[0].contains("text")) parts.insert(parts.begin(), text_part(""));
    parts[0]["text"].get_ref<std::string&>().insert(0, "Error: ");
  }
  return {{"role", "tool"},
          {"tool_call_id", block.required_text("tool_use_id")},
          {"content", std::move(parts)}};
}

// Each tool result becomes a message of its own. A client's comes before the rest of the user's
// message. A hosted tool's is inside the assistant's message, which it splits in two.
void read_message(Fields& message, OrderedJson& messages) {
  const std::string role = message.required_text("role");
  message.one_of("role", {"user", "assistant", "system"});
  OrderedJson own = {{"role", role}};
  std::vector<Fields> blocks;
  if (message.get("content").is_array()) {
    blocks = message.objects("content");
  } else {
    own["content"] = message.required_text("content");
  }
  for (Fields& block : blocks) {
    const std::string type = block.required_text("type");
    if (type == "thinking") {
      OrderedJson& reasoning = own.emplace("reasoning_content", "").first.value();
      reasoning.get_ref<std::string&>() += block.required_text("thinking");
    } else if (type == "redacted_thinking") {
      block.hint("type", "is redacted_thinking, which only its maker can read", "left out");
    } else if (type.ends_with("tool_use")) {
      own["tool_calls"].push_back(tool_call(block.required_text("id"), block.required_text("name"),
                                            block.required_object("input").json()));
    } else if (type.ends_with("tool_result")) {
      if (role == "assistant" && own.size() > 1) {
        messages.push_back(std::exchange(own, {{"role", role}}));
      }
      messages.push_back(result_message(block, type));
    } else {
      for (OrderedJson& part : block_parts(block)) own["content"].push_back(std::move(part));
    }
  }
  if (own.size() > 1 || blocks.empty()) messages.push_back(std::move(own));
}

OrderedJson read_function(Fields& tool) {
  OrderedJson function = {{"name", tool.required_text("name")}};
  std::optional<std::string> description = tool.text("description");
  // Many templates show only a tool's name, description and parameters.
  for (const Fields& example : tool.objects("input_examples")) {
    if (!description) description.emplace();
    *description += "\nExample input: " + to_text(example.json());
  }
  if (description) function["description"] = *description;
  function["parameters"] = tool.required_object("input_schema").json();
  if (const auto strict = tool.flag("strict")) function["strict"] = *strict;
  // Every prefix is cached, every tool is shown from the start, and all arguments stream at once.
  tool.accept({"cache_control", "defer_loading", "eager_input_streaming"});
  end_tool(tool);
  return {{"type", "function"}, {"function", std::move(function)}};
}

void read_tools(Fields& fields, ChatRequest& chat) {
  std::map<std::string, std::string> built_in_types;  // by name
  for (Fields& tool : fields.objects("tools")) {
    if (const std::string type = tool.text("type").value_or("custom"); type == "custom") {
      chat.tools.push_back(read_function(tool));
    } else {
      hint_built_in_tool(tool, type);
      built_in_types[tool.text("name").value_or("")] = type;
    }
  }
  std::optional<Fields> choice = fields.object("tool_choice");
  if (!choice) return;
  using Choice = ChatRequest::ToolChoice;
  choice->get("type");
  const auto type = choice->one_of("type", {"auto", "any", "tool", "none"});
  chat.tool_choice = type == "auto"   ? Choice::automatic
                     : type == "none" ? Choice::none
                                      : Choice::required;
  if (type == "tool") {
    chat.chosen_tools = {choice->required_text("name")};
    const auto built_in = built_in_types.find(chat.chosen_tools[0]);
    if (built_in != built_in_types.end()) refuse_built_in_tool(fields, built_in->second);
  } else if (type == "any" && chat.tools.empty() && !built_in_types.empty()) {
    refuse_built_in_tool(fields, built_in_types.begin()->second);
  }
  chat.parallel_calls = !choice->flag("disable_parallel_tool_use").value_or(type == "tool");
  choice->end();
}

void read_output_options(Fields& fields, ChatRequest& chat) {
  if (auto thinking = fields.object("thinking")) {
    chat.reasons = thinking->one_of("type", {"enabled", "adaptive", "disabled"}) != "disabled";
    chat.reasoning_budget = thinking->integer("budget_tokens", 0);
    thinking->accept({"display"});
    thinking->end();
  }
  if (auto format = fields.object("output_format")) read_format(*format, chat.constraint);
  if (auto output = fields.object("output_config")) {
    set_effort(chat, output->text("effort"));
    if (auto format = output->object("format")) read_format(*format, chat.constraint);
    output->end();
  }
}

ChatRequest read_chat(Fields& fields) {
  ChatRequest chat{.continues_last_message = true};
  if (const std::string system = read_parts(fields, "system", {"text"}); !system.empty()) {
    chat.messages.push_back({{"role", "system"}, {"content", system}});
  }
  if (fields.get("messages").empty()) fields.refuse("messages", "is empty; give at least one");
  for (Fields& message : fields.objects("messages")) read_message(message, chat.messages);
  read_tools(fields, chat);
  read_template_options(fields, chat);
  chat.constraint = read_constraint(fields);
  read_output_options(fields, chat);
  if (auto management = fields.object("context_management")) {
    for (Fields& edit : management->objects("edits")) {
      if (edit.json().value("keep", OrderedJson()) != "all") {
        edit.hint("type", "would drop part of the conversation, which is not supported");
      }
    }
  }
  fields.accept({"metadata", "cache_control", "service_tier", "speed", "inference_geo",
                 "diagnostics", "user_profile_id", "workspace_id"});
  return chat;
}

OrderedJson usage_of(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.reply_tokens}};
}

OrderedJson ending_of(const CompletionRequest& request, const Event& reply) {
  const bool met_stop = reply.finish == Finish::stop_string &&
                        std::ranges::count(request.client_stops, reply.detail) > 0;
  const char* reason = met_stop                               ? "stop_sequence"
                       : reply.finish == Finish::max_tokens   ? "max_tokens"
                       : reply.finish == Finish::context_full ? "model_context_window_exceeded"
                       : has_calls(reply)                     ? "tool_use"
                                                              : "end_turn";
  return {{"stop_reason", reason},
          {"stop_sequence", met_stop ? OrderedJson(reply.detail) : nullptr}};
}

OrderedJson message_json(const CompletionRequest& request, const Usage& usage) {
  return {{"id", random_id("msg_")},
          {"type", "message"},
          {"role", "assistant"},
          {"model", request.model.name},
          {"content", OrderedJson::array()},
          {"stop_reason", nullptr},
          {"stop_sequence", nullptr},
          {"usage", usage_of(usage)}};
}

OrderedJson block_json(Kind kind, const std::string& text) {
  if (kind == Kind::text) return {{"type", "text"}, {"text", text}};
  if (kind == Kind::reasoning) return {{"type", "thinking"}, {"thinking", text}, {"signature", ""}};
  return {{"type", "tool_use"},
          {"id", new_call_id()},
          {"name", text},
          {"input", OrderedJson::object()}};
}

OrderedJson delta_json(const ReplyPart& piece) {
  if (piece.kind == Kind::text) return {{"type", "text_delta"}, {"text", piece.text}};
  if (piece.kind == Kind::reasoning) return {{"type", "thinking_delta"}, {"thinking", piece.text}};
  return {{"type", "input_json_delta"}, {"partial_json", piece.text}};
}

OrderedJson stream(ApiRequest& api, const CompletionRequest& request, Completion& completion) {
  int index = -1;
  std::optional<Kind> open;
  const auto close_block = [&] {
    // Anthropic ends each thinking block with its signature, and clients wait for that.
    if (open == Kind::reasoning) {
      api.send_event({{"type", "content_block_delta"},
                      {"index", index},
                      {"delta", {{"type", "signature_delta"}, {"signature", ""}}}});
    }
    if (open) api.send_event({{"type", "content_block_stop"}, {"index", index}});
  };
  for (bool is_first = true; const std::optional<Event> event = api.next_event(completion);
       is_first = false) {
    if (is_first)
      api.send_event({{"type", "message_start"}, {"message", message_json(request, event->usage)}});
    for (const ReplyPart& piece : event->pieces) {
      const bool is_call = piece.kind == Kind::call;
      if (is_call || (piece.kind != Kind::arguments && piece.kind != open)) {
        close_block();
        open = piece.kind;
        api.send_event({{"type", "content_block_start"},
                        {"index", ++index},
                        {"content_block", block_json(piece.kind, is_call ? piece.text : "")}});
      }
      if (is_call) continue;
      api.send_event(
          {{"type", "content_block_delta"}, {"index", index}, {"delta", delta_json(piece)}});
    }
  }
  close_block();
  api.send_event({{"type", "message_delta"},
                  {"delta", ending_of(request, completion.replies()[0])},
                  {"usage", usage_of(completion.usage())}});
  return {{"type", "message_stop"}};
}

}  // namespace

OrderedJson messages(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  Fields& fields = api.fields();
  read_sampling(fields, request);
  read_extra_params(fields, request);
  read_stops(fields, request, "stop_sequences");
  fields.get("max_tokens");
  read_max_tokens(fields, request, {"max_tokens"}, 0);
  request.set_chat(read_chat(fields));
  api.read_stream();

  const auto completion = api.start(request);
  if (api.streams) return stream(api, request, *completion);
  while (api.next_event(*completion)) continue;
  const Event& reply = completion->replies()[0];
  OrderedJson message = message_json(request, reply.usage);
  message.update(ending_of(request, reply));
  OrderedJson& blocks = message["content"];
  for (const ReplyPart& piece : reply.pieces) {
    if (piece.kind != Kind::arguments) {
      blocks.push_back(block_json(piece.kind, piece.text));
    } else if (std::optional<OrderedJson> input = ToolCall{"", piece.text}.parsed()) {
      blocks.back()["input"] = std::move(*input);
    }
  }
  return message;
}

OrderedJson count_tokens(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  Fields& fields = api.fields();
  read_sampling(fields, request);
  fields.accept({"max_tokens", "stop_sequences", "stream", "extra_params"});
  request.set_chat(read_chat(fields));
  fields.end_without_reply();
  return {{"input_tokens", request.prompts[0].size()}};
}

}  // namespace puna::serving::anthropic
