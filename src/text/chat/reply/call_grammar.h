#pragma once

#include <memory>

#include "text/chat/reply/reply_parser.h"
#include "text/chat/request.h"
#include "text/grammar/matcher.h"

namespace puna {

// Adds the calls that a request allows to `grammar`, and their tools to `layout`, which then reads
// the grammar to tell types apart. A line goes to `warnings` for each keyword that had to be
// relaxed.
Symbol add_calls(const std::shared_ptr<Grammar>& grammar, const TokenTrie& tokens,
                 const ChatRequest& request, ReplyLayout& layout,
                 std::vector<std::string>& warnings);

}  // namespace puna
