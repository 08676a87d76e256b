#include "serving/apis/responses/writer.h"

#include "serving/apis/writing.h"

namespace puna::serving::openai {

ResponseWriter::ResponseWriter(ApiRequest& api, const CompletionRequest& request,
                               const ToolSet& tools, bool stores)
    : api_(api), request_(request), tools_(tools) {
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
               {"store", stores},
               {"previous_response_id", nullptr},
               {"max_output_tokens", most ? OrderedJson(*most) : nullptr},
               {"temperature", request.options.sampler.temperature},
               {"top_p", request.options.sampler.top_p},
               {"instructions", nullptr},
               {"metadata", OrderedJson::object()},
               {"parallel_tool_calls", true},
               {"tool_choice", "auto"},
               {"tools", OrderedJson::array()}};
  for (const char* key : {"previous_response_id", "instructions", "metadata", "parallel_tool_calls",
                          "tool_choice", "tools", "text", "reasoning"}) {
    if (const OrderedJson* given = api.fields().find(key)) response_[key] = *given;
  }
  send("created", {{"response", response_}});
  send("in_progress", {{"response", response_}});
}

void ResponseWriter::add(const Event& event) {
  using Kind = ReplyPart::Kind;
  OrderedJson scores = scores_json(request_.model.tokenizer, event.scores);
  for (const ReplyPart& piece : event.pieces) {
    const bool goes_on = piece.kind == Kind::arguments ||
                         (piece.kind == Kind::text && kind_ == Item::message) ||
                         (piece.kind == Kind::reasoning && kind_ == Item::reasoning);
    if (!goes_on) {
      close_item("completed");
      open_item(piece);
    }
    if (piece.kind == Kind::call) continue;
    const std::string text =
        kind_ == Item::custom_call ? custom_input_.add(piece.text) : piece.text;
    text_ += text;
    if (text.empty() || kind_ == Item::search_call) continue;
    OrderedJson delta = {{"delta", text}};
    if (kind_ == Item::message) delta["logprobs"] = scores;
    send_of_item(stream_name() + ".delta", std::move(delta));
  }
  if (kind_ == Item::message) scores_.insert(scores_.end(), scores.begin(), scores.end());
}

void ResponseWriter::keep_alive() {
  // Clients take this event's response for their own, so it must not come in the midst of an item.
  if (kind_ == Item::none) send("in_progress", {{"response", response_}});
}

OrderedJson& ResponseWriter::finish(const Event& reply) {
  const char* status = is_cut(reply) ? "incomplete" : "completed";
  if (kind_ == Item::none) open_item({ReplyPart::Kind::text, ""});
  close_item(status);
  const Usage& usage = reply.usage;
  response_["status"] = status;
  if (is_cut(reply)) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
  response_["usage"] = {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.reply_tokens},
      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.reply_tokens}};
  return response_;
}

OrderedJson ResponseWriter::deliver() {
  send(response_["status"].get<std::string>(), {{"response", response_}});
  return api_.streams ? nullptr : std::move(response_);
}

void ResponseWriter::send_failure(const ApiError& error) {
  response_["status"] = "failed";
  response_["store"] = false;
  response_["error"] = {{"code", error.code.empty() ? "server_error" : error.code},
                        {"message", error.what()}};
  send("failed", {{"response", response_}});
}

void ResponseWriter::send(const std::string& type, const OrderedJson& fields) {
  if (!api_.streams) return;
  OrderedJson event = {{"type", "response." + type}};
  event.update(fields);
  api_.send_event(std::move(event));
}

void ResponseWriter::send_of_item(const std::string& type, OrderedJson fields) {
  fields["item_id"] = item_["id"];
  fields["output_index"] = response_["output"].size();
  if (has_content()) fields["content_index"] = 0;
  send(type, fields);
}

std::string ResponseWriter::stream_name() const {
  switch (kind_) {
    case Item::message: return "output_text";
    case Item::reasoning: return "reasoning_text";
    case Item::custom_call: return "custom_tool_call_input";
    default: return "function_call_arguments";
  }
}

OrderedJson ResponseWriter::part() const {
  OrderedJson own = {{"type", stream_name()}, {"text", text_}};
  if (kind_ == Item::message) {
    own.update({{"annotations", OrderedJson::array()}, {"logprobs", scores_}});
  }
  return own;
}

void ResponseWriter::open_item(const ReplyPart& first) {
  text_.clear();
  scores_ = OrderedJson::array();
  if (first.kind == ReplyPart::Kind::text) {
    kind_ = Item::message;
    item_ = {{"id", random_id("msg_")}, {"type", "message"}, {"role", "assistant"}};
  } else if (first.kind == ReplyPart::Kind::reasoning) {
    kind_ = Item::reasoning;
    item_ = {{"id", random_id("rs_")}, {"type", "reasoning"}, {"summary", OrderedJson::array()}};
  } else {
    open_call(tools_.tool_of(first.text));
  }
  item_["status"] = "in_progress";
  if (has_content()) item_["content"] = OrderedJson::array();
  send("output_item.added", {{"output_index", response_["output"].size()}, {"item", item_}});
  if (has_content()) send_of_item("content_part.added", {{"part", part()}});
}

void ResponseWriter::open_call(const ToolSet::Tool& tool) {
  if (tool.kind == ToolSet::Kind::function) {
    kind_ = Item::function_call;
    item_ = {{"id", random_id("fc_")}, {"type", "function_call"}, {"arguments", ""}};
  } else if (tool.kind == ToolSet::Kind::custom) {
    kind_ = Item::custom_call;
    item_ = {{"id", random_id("ctc_")}, {"type", "custom_tool_call"}, {"input", ""}};
    custom_input_ = {};
  } else {
    kind_ = Item::search_call;
    item_ = {{"id", random_id("tsc_")},
             {"type", "tool_search_call"},
             {"execution", "client"},
             {"arguments", OrderedJson::object()}};
  }
  item_["call_id"] = new_call_id();
  if (kind_ != Item::search_call) item_["name"] = tool.name;
  if (!tool.name_space.empty()) item_["namespace"] = tool.name_space;
}

void ResponseWriter::close_item(const char* status) {
  if (kind_ == Item::none) return;
  item_["status"] = status;
  if (has_content()) {
    item_["content"].push_back(part());
    send_of_item(stream_name() + ".done", {{"text", text_}, {"logprobs", scores_}});
    send_of_item("content_part.done", {{"part", part()}});
  } else if (kind_ == Item::search_call) {
    item_["arguments"] = ToolCall{"", text_}.parsed().value_or(OrderedJson::object());
  } else {
    const char* key = kind_ == Item::custom_call ? "input" : "arguments";
    item_[key] = text_;
    send_of_item(stream_name() + ".done", {{"name", item_["name"]}, {key, text_}});
  }
  send("output_item.done", {{"output_index", response_["output"].size()}, {"item", item_}});
  response_["output"].push_back(item_);
}

}  // namespace puna::serving::openai
