#pragma once

#include "text/chat/reply/reply_rules.h"
#include "text/chat/request.h"

namespace puna {

// Builds the matcher for a whole reply: reasoning, then text or tool calls. It admits only what
// ReplyParser would read the same way. Also adds the tools to `layout`.
Matcher reply_matcher(const ChatRequest& request, const Tokenizer& tokenizer,
                      const TokenTrie& tokens, ReplyLayout& layout,
                      std::vector<std::string>& warnings);

// Whether `tool_choice` is none, in a chat whose tools or earlier calls might tempt the model.
bool is_barred_from_calls(const ChatRequest& request);

}  // namespace puna
