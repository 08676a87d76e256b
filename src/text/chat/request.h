#pragma once

#include <optional>

#include "base/json.h"
#include "text/chat/constraint.h"

namespace puna {

// A conversation and what is asked of its next turn, whichever API it came by.
struct ChatRequest {
  enum class ToolChoice { automatic, none, required };

  // These two have OpenAI's shape.
  OrderedJson messages = OrderedJson::array();
  OrderedJson tools = OrderedJson::array();
  OrderedJson variables = OrderedJson::object();  // for the template
  bool adds_generation_prompt = true;
  bool continues_last_message = false;  // if that is the assistant's

  ToolChoice tool_choice = ToolChoice::automatic;
  std::vector<std::string> chosen_tools;  // empty for any
  bool parallel_calls = true;

  std::optional<bool> reasons;
  std::optional<int> reasoning_budget;  // in tokens
  bool separates_reasoning = true;

  std::optional<Constraint> constraint;
};

}  // namespace puna
