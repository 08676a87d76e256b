#pragma once

#include <atomic>
#include <optional>

#include "base/json.h"
#include "text/chat/constraint.h"

namespace puna {

// A conversation and the options for its next turn, in the same form for every API.
struct ChatRequest {
  enum class ToolChoice { automatic, none, required };

  // `messages` and `tools` have the shape of OpenAI's Chat Completions.
  OrderedJson messages = OrderedJson::array();
  OrderedJson tools = OrderedJson::array();
  OrderedJson variables = OrderedJson::object();  // chat_template_kwargs
  bool adds_generation_prompt = true;
  bool continues_last_message = false;  // assistant prefill: extend a final assistant message

  ToolChoice tool_choice = ToolChoice::automatic;
  std::vector<std::string> chosen_tools;  // the tools that may be called; empty allows all
  bool parallel_calls = true;

  std::optional<bool> reasons;          // thinking on or off; unset leaves it to the template
  std::optional<int> reasoning_budget;  // in tokens
  bool separates_reasoning = true;      // if false, reasoning stays in the text, with its tags

  std::optional<Constraint> constraint;

  // For a longer prompt, which the caller will refuse, no time is spent on compiling schemas.
  size_t max_prompt_tokens = SIZE_MAX;
  const std::atomic<bool>* cancel = nullptr;  // once it is set, compiling throws

  // By default, history never blocks a conversation: it is fitted to the template, media parts
  // become placeholders (but in the user's newest message), and PreparedChat::warnings says so.
  // If true, such a conversation is refused instead.
  bool strict = false;
};

}  // namespace puna
