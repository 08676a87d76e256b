#include "serving/apis/reading.h"
#include "serving/apis/routes.h"
#include "serving/apis/writing.h"

namespace puna::serving::openai {
namespace {

using Kind = ReplyPart::Kind;

// An assistant's turn comes as several items: its reasoning, its text and each call.
OrderedJson& open_assistant_turn(OrderedJson& messages, const char* for_key) {
  const bool goes_on =
      !messages.empty() && messages.back()["role"] == "assistant" &&
      (for_key == std::string_view("tool_calls") ||
       (!messages.back().contains("content") && !messages.back().contains(for_key)));
  if (!goes_on) messages.push_back({{"role", "assistant"}});
  return messages.back()[for_key];
}

void read_item(Fields& item, OrderedJson& messages) {
  const auto type =
      item.one_of("type", {"message", "function_call", "function_call_output", "reasoning"});
  if (type == "function_call") {
    open_assistant_turn(messages, "tool_calls")
        .push_back(tool_call(item.required_text("call_id"), item.required_text("name"),
                             item.required_text("arguments")));
  } else if (type == "function_call_output") {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", item.required_text("call_id")},
                        {"content", read_parts(item, "output", {"input_text"})}});
  } else if (type == "reasoning") {
    const std::string text = read_parts(item, "content", {"reasoning_text"});
    if (!text.empty()) open_assistant_turn(messages, "reasoning_content") = text;
  } else {
    const std::string role = item.required_text("role");
    item.one_of("role", {"user", "assistant", "system", "developer"});
    const std::string text = read_parts(item, "content", {"input_text", "output_text"});
    if (role == "assistant") {
      open_assistant_turn(messages, "content") = text;
    } else {
      messages.push_back({{"role", role}, {"content", text}});
    }
  }
}

void read_tools(Fields& fields, ChatRequest& chat) {
  for (Fields& tool : fields.objects("tools")) {
    tool.one_of("type", {"function"});
    OrderedJson function = {{"name", tool.required_text("name")}};
    for (const char* key : {"description", "parameters", "strict"}) {
      if (const OrderedJson* value = tool.find(key)) function[key] = *value;
    }
    chat.tools.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  read_tool_choice(fields, chat);
}

ChatRequest read_conversation(Fields& fields) {
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (fields.find(key) != nullptr) {
      fields.refuse(
          key,
          "is not supported, since no response is stored; send the whole conversation as input");
    }
  }
  ChatRequest chat;
  if (const auto text = fields.text("instructions")) {
    chat.messages.push_back({{"role", "system"}, {"content", *text}});
  }
  if (fields.get("input").is_array()) {
    for (Fields& item : fields.objects("input")) read_item(item, chat.messages);
  } else {
    chat.messages.push_back({{"role", "user"}, {"content", fields.required_text("input")}});
  }
  read_tools(fields, chat);
  read_template_options(fields, chat);
  chat.constraint = read_constraint(fields);
  if (auto reasoning = fields.object("reasoning")) {
    set_effort(chat, reasoning->text("effort"));
    reasoning->accept({"summary", "generate_summary"});
    reasoning->only("context", "auto");
    reasoning->only("mode", "standard");
    reasoning->end();
  }
  if (auto text = fields.object("text")) {
    if (auto format = text->object("format")) read_format(*format, chat.constraint);
    text->only("verbosity", "medium");
    text->end();
  }
  fields.only("truncation", "disabled");
  return chat;
}

// Builds the response. When streaming, it also sends each change to it as an event.
class ResponseWriter {
 public:
  ResponseWriter(ApiRequest& api, const CompletionRequest& request) : api_(api), request_(request) {
    const std::optional<int>& most = request.options.max_tokens;
    response_ = {{"id", random_id("resp_")},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"status", "in_progress"},
                 {"model", request.model.name},
                 {"output", OrderedJson::array()},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"usage", nullptr},
                 {"store", false},
                 {"max_output_tokens", most ? OrderedJson(*most) : nullptr},
                 {"temperature", request.options.sampler.temperature},
                 {"top_p", request.options.sampler.top_p},
                 {"instructions", nullptr},
                 {"metadata", OrderedJson::object()},
                 {"parallel_tool_calls", true},
                 {"tool_choice", "auto"},
                 {"tools", OrderedJson::array()}};
    for (const char* key : {"instructions", "metadata", "parallel_tool_calls", "tool_choice",
                            "tools", "text", "reasoning"}) {
      if (const OrderedJson* given = api.fields().find(key)) response_[key] = *given;
    }
    send("created", {{"response", response_}});
    send("in_progress", {{"response", response_}});
  }

  void add(const Event& event) {
    OrderedJson scores = scores_json(request_.model.tokenizer, event.scores);
    for (const ReplyPart& piece : event.pieces) {
      if (piece.kind == Kind::call || (piece.kind != Kind::arguments && piece.kind != kind_)) {
        close_item("completed");
        open_item(piece);
      }
      if (piece.kind == Kind::call) continue;
      text_ += piece.text;
      OrderedJson delta = {{"delta", piece.text}};
      if (kind_ == Kind::text) delta["logprobs"] = scores;
      send_of_item(stream_name() + ".delta", std::move(delta));
    }
    if (kind_ == Kind::text) scores_.insert(scores_.end(), scores.begin(), scores.end());
  }

  // Returns the response, or null if it was streamed.
  OrderedJson finish(const Event& reply) {
    const char* status = is_cut(reply) ? "incomplete" : "completed";
    if (!kind_) open_item({Kind::text, ""});
    close_item(status);
    const Usage& usage = reply.usage;
    response_["status"] = status;
    if (is_cut(reply)) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {{"input_tokens", usage.prompt_tokens},
                          {"input_tokens_details",
                           {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                          {"output_tokens", usage.reply_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                          {"total_tokens", usage.prompt_tokens + usage.reply_tokens}};
    send(status, {{"response", response_}});
    return api_.streams ? nullptr : std::move(response_);
  }

 private:
  void send(const std::string& type, const OrderedJson& fields) {
    if (!api_.streams) return;
    OrderedJson event = {{"type", "response." + type}};
    event.update(fields);
    api_.send_event(std::move(event));
  }

  void send_of_item(const std::string& type, OrderedJson fields) {
    fields["item_id"] = item_["id"];
    fields["output_index"] = response_["output"].size();
    if (kind_ != Kind::call) fields["content_index"] = 0;
    send(type, fields);
  }

  std::string stream_name() const {
    return kind_ == Kind::text        ? "output_text"
           : kind_ == Kind::reasoning ? "reasoning_text"
                                      : "function_call_arguments";
  }

  OrderedJson part() const {
    OrderedJson own = {{"type", stream_name()}, {"text", text_}};
    if (kind_ == Kind::text)
      own.update({{"annotations", OrderedJson::array()}, {"logprobs", scores_}});
    return own;
  }

  void open_item(const ReplyPart& first) {
    kind_ = first.kind;
    text_.clear();
    scores_ = OrderedJson::array();
    if (kind_ == Kind::text) {
      item_ = {{"id", random_id("msg_")}, {"type", "message"}, {"role", "assistant"}};
    } else if (kind_ == Kind::reasoning) {
      item_ = {{"id", random_id("rs_")}, {"type", "reasoning"}, {"summary", OrderedJson::array()}};
    } else {
      item_ = {{"id", random_id("fc_")},
               {"type", "function_call"},
               {"call_id", new_call_id()},
               {"name", first.text},
               {"arguments", ""}};
    }
    item_["status"] = "in_progress";
    if (kind_ != Kind::call) item_["content"] = OrderedJson::array();
    send("output_item.added", {{"output_index", response_["output"].size()}, {"item", item_}});
    if (kind_ != Kind::call) send_of_item("content_part.added", {{"part", part()}});
  }

  void close_item(const char* status) {
    if (!kind_) return;
    item_["status"] = status;
    if (kind_ == Kind::call) {
      item_["arguments"] = text_;
      send_of_item(stream_name() + ".done", {{"name", item_["name"]}, {"arguments", text_}});
    } else {
      item_["content"].push_back(part());
      send_of_item(stream_name() + ".done", {{"text", text_}, {"logprobs", scores_}});
      send_of_item("content_part.done", {{"part", part()}});
    }
    send("output_item.done", {{"output_index", response_["output"].size()}, {"item", item_}});
    response_["output"].push_back(item_);
  }

  ApiRequest& api_;
  const CompletionRequest& request_;
  OrderedJson response_;
  // The output item that is being written.
  std::optional<Kind> kind_;
  OrderedJson item_;
  std::string text_;
  OrderedJson scores_;
};

}  // namespace

OrderedJson responses(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  Fields& fields = api.fields();
  read_sampling(fields, request);
  read_extra_params(fields, request);
  read_max_tokens(fields, request, {"max_output_tokens"}, 1);
  const auto included = fields.texts("include").value_or(std::vector<std::string>());
  const int alternatives = fields.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (alternatives > 0 || std::ranges::count(included, "message.output_text.logprobs") > 0) {
    request.options.scores = {alternatives};
  }
  request.set_chat(read_conversation(fields));
  api.read_stream();
  read_stream_options(fields);
  accept_openai_bookkeeping(fields);
  fields.accept({"max_tool_calls"});  // it limits built-in tools, and Puna has none
  fields.only("background", false);

  const auto completion = api.start(request);
  ResponseWriter writer(api, request);
  while (const std::optional<Event> event = api.next_event(*completion)) writer.add(*event);
  return writer.finish(completion->replies()[0]);
}

OrderedJson count_response_tokens(ApiRequest& api) {
  CompletionRequest request = api.new_completion();
  request.set_chat(read_conversation(api.fields()));
  api.fields().end();
  return {{"object", "response.input_tokens"}, {"input_tokens", request.prompts[0].size()}};
}

}  // namespace puna::serving::openai
