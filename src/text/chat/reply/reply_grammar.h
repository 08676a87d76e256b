#pragma once

#include "text/chat/reply/reply_rules.h"
#include "text/chat/request.h"

namespace puna {

// The grammar of a whole reply: reasoning, and then text or calls. It admits only what the parser
// reads as it is meant, and adds the tools to `layout`.
Matcher reply_matcher(const ChatRequest& request, const Tokenizer& tokenizer,
                      const TokenTrie& tokens, ReplyLayout& layout,
                      std::vector<std::string>& warnings);

}  // namespace puna
