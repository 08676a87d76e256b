#pragma once

#include "runtime/scheduler/generate.h"
#include "text/chat/prompter.h"
#include "text/chat/request.h"

namespace puna {

// A model may spell its reply with other tokens than the tokenizer would. Returns `fresh`, but with
// the tokens of `held` for as long as the two spell the same text.
std::vector<Token> keep_held_spelling(const Tokenizer& tokenizer, std::span<const Token> held,
                                      std::span<const Token> fresh);

// A chat in which each turn computes only what is new. The first three arguments must outlive it.
class ChatSession {
 public:
  // `opening` has the first messages, and what is asked of every reply. Of `sharing`, only the
  // disk cache and its fingerprint count.
  ChatSession(Context& context, const Tokenizer& tokenizer, const Prompter& prompter,
              ChatRequest opening, const DraftOptions& drafts = {},
              const SharingOptions& sharing = {});

  // If it throws, or is cancelled before any text, the conversation stays as it was.
  Event answer(std::string question, GenerateOptions options, const Listener& listener = {});
  void clear();

 private:
  Scheduler scheduler_;
  const Tokenizer& tokenizer_;
  const Prompter& prompter_;
  const ChatRequest opening_;
  ChatRequest chat_;
  std::vector<Token> tokens_;  // the last prompt and its reply
};

}  // namespace puna
