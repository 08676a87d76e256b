#pragma once

#include "serving/apis/api_request.h"
#include "serving/apis/responses/tools.h"

namespace puna::serving::openai {

// The conversation of a Responses request, without its instructions: the items of its input, after
// those of the stored response that it continues, as chat messages.
class History {
 public:
  // Reads `previous_response_id` and `input`. Tools that the items define go to `tools`.
  History(ApiRequest& api, ToolSet& tools);

  const OrderedJson& messages() const { return messages_; }
  // Stores the response, its items, and the conversation that it ends. Returns false if they are
  // too large.
  bool store(const OrderedJson& response);

 private:
  void read_previous(const std::string& id);
  void read_item(Fields& item);
  void read_message(Fields& item);
  void read_reference(Fields& item);
  void read_reasoning(Fields& item);
  void read_call(Fields& item, const std::string& type);
  void read_built_in_call(Fields& item, const std::string& type);
  // Returns the names of the tools that the item defines.
  std::string read_tools(Fields& item);

  OrderedJson& assistant_turn(const char* for_key);
  void add_call(const std::string& id, const std::string& name, const std::string& arguments);
  void add_result(const std::string& id, OrderedJson content);

  ApiRequest& api_;
  ToolSet& tools_;
  OrderedJson messages_ = OrderedJson::array();
  OrderedJson loaded_tools_ = OrderedJson::array();  // which later responses inherit
};

// Both throw a 404 unless the request's API key has stored this response.
OrderedJson stored_response(ApiRequest& api, const std::string& id);
void erase_response(ApiRequest& api, const std::string& id);

}  // namespace puna::serving::openai
