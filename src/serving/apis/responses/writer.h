#pragma once

#include "serving/apis/api_request.h"
#include "serving/apis/errors.h"
#include "serving/apis/responses/tools.h"

namespace puna::serving::openai {

// Builds a response of the Responses API. When streaming, it also sends each change as an event.
class ResponseWriter {
 public:
  ResponseWriter(ApiRequest& api, const CompletionRequest& request, const ToolSet& tools,
                 bool stores);

  void add(const Event& event);
  // Shows a client that counts only events, and not comments, that the prefill goes on.
  void keep_alive();
  // Completes the response, but does not send it yet.
  OrderedJson& finish(const Event& reply);
  // Returns the response, or null if it was streamed.
  OrderedJson deliver();
  void send_failure(const ApiError& error);

 private:
  enum class Item { none, message, reasoning, function_call, custom_call, search_call };

  void send(const std::string& type, const OrderedJson& fields);
  void send_of_item(const std::string& type, OrderedJson fields);
  bool has_content() const { return kind_ == Item::message || kind_ == Item::reasoning; }
  std::string stream_name() const;
  OrderedJson part() const;
  void open_item(const ReplyPart& first);
  void open_call(const ToolSet::Tool& tool);
  void close_item(const char* status);

  ApiRequest& api_;
  const CompletionRequest& request_;
  const ToolSet& tools_;
  OrderedJson response_;
  // The output item that is being written.
  Item kind_ = Item::none;
  OrderedJson item_;
  std::string text_;
  OrderedJson scores_;
  CustomInputDecoder custom_input_;
};

}  // namespace puna::serving::openai
