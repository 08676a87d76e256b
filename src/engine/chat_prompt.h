#pragma once

#include "chat/request.h"
#include "chat/template.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace puna {

MarkedText render_chat(const ChatTemplate& chat_template, const ChatRequest& request);

// Returns the prompt, and sets in `options` how the reply is constrained and read.
std::vector<Token> prepare_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                const ChatRequest& request, GenerateOptions& options);

}  // namespace puna
