#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::anthropic {
namespace {

using Kind = ReplyPart::Kind;

// Each tool result becomes a message of its own, before the rest of the user's message.
void read_message(Fields& message, OrderedJson& messages) {
  OrderedJson own = {{"role", message.required_text("role")}};
  message.one_of("role", {"user", "assistant", "system"});
  std::vector<Fields> blocks;
  if (message.get("content").is_array()) {
    blocks = message.objects("content");
  } else {
    own["content"] = message.required_text("content");
  }
  for (Fields& block : blocks) {
    block.get("type");
    const auto type = block.one_of("type", {"text", "thinking", "tool_use", "tool_result"});
    if (type == "text") {
      own["content"].push_back({{"type", "text"}, {"text", block.required_text("text")}});
    } else if (type == "thinking") {
      own["reasoning_content"] =
          own.value("reasoning_content", "") + block.required_text("thinking");
    } else if (type == "tool_use") {
      own["tool_calls"].push_back(tool_call(block.required_text("id"), block.required_text("name"),
                                            block.required_object("input").json()));
    } else {
      const char* flag = block.flag("is_error").value_or(false) ? "Error: " : "";
      messages.push_back({{"role", "tool"},
                          {"tool_call_id", block.required_text("tool_use_id")},
                          {"content", flag + read_parts(block, "content", {"text"})}});
    }
  }
  if (own.size() > 1 || blocks.empty()) messages.push_back(std::move(own));
}

void read_tools(Fields& fields, ChatRequest& chat) {
  for (Fields& tool : fields.objects("tools")) {
    tool.one_of("type", {"custom"});
    OrderedJson function = {{"name", tool.required_text("name")}};
    if (const auto description = tool.text("description")) function["description"] = *description;
    function["parameters"] = tool.required_object("input_schema").json();
    if (const auto strict = tool.flag("strict")) function["strict"] = *strict;
    chat.tools.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  std::optional<Fields> choice = fields.object("tool_choice");
  if (!choice) return;
  using Choice = ChatRequest::ToolChoice;
  choice->get("type");
  const auto type = choice->one_of("type", {"auto", "any", "tool", "none"});
  chat.tool_choice = type == "auto"   ? Choice::automatic
                     : type == "none" ? Choice::none
                                      : Choice::required;
  if (type == "tool") chat.chosen_tools = {choice->required_text("name")};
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
        edit.refuse("type", "would drop part of the conversation, which is not supported");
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
  fields.end();
  return {{"input_tokens", request.prompts[0].size()}};
}

}  // namespace puna::serving::anthropic
