#pragma once

#include <memory>

#include "text/chat/reply/reply_parser.h"
#include "text/chat/request.h"
#include "text/grammar/matcher.h"

namespace puna {

// Adds the tool calls that `request` allows to `grammar`, and the tools to `layout`, which keeps
// the grammar to tell argument types apart. Each schema keyword that is not enforced adds a
// warning.
Symbol add_calls(const std::shared_ptr<Grammar>& grammar, const TokenTrie& tokens,
                 const ChatRequest& request, ReplyLayout& layout,
                 std::vector<std::string>& warnings);

// Throws for a malformed tool, as add_calls would, but compiles no schema.
void check_tools(const ChatRequest& request);

}  // namespace puna
