#pragma once

#include <atomic>
#include <memory>

#include "text/chat/template.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

struct ChatRequest;
struct Constraint;
struct ReplyRules;

// A chat request that is ready to generate from.
struct PreparedChat {
  std::vector<Token> prompt;
  std::shared_ptr<const ReplyRules> rules;
  bool continues_text = false;  // the prompt ends in an assistant prefill
  std::vector<std::string> warnings = {};
};

// Turns one model's chat requests into prompts, and into the rules for their replies. It must
// outlive those rules. Thread-safe.
class Prompter {
 public:
  Prompter(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template);

  const std::optional<ChatTemplate>& chat_template() const;
  // Whether the model reasons, and the name of its tool-call syntax. Both need a template.
  bool reasons() const;
  std::string_view call_syntax_name() const;

  // The prompt as text, or as tokens with the reply's rules. Both need a template, and throw for
  // whatever cannot be honoured. `warnings` gains a line for each way in which the conversation was
  // changed to fit.
  MarkedText render(const ChatRequest& request, std::vector<std::string>* warnings = nullptr) const;
  PreparedChat prepare(const ChatRequest& request) const;
  // The rules for a constrained reply to a raw prompt. Throws if it cannot be enforced, or once
  // `cancel` is set.
  std::shared_ptr<const ReplyRules> constrain(const Constraint& constraint,
                                              const std::atomic<bool>* cancel = nullptr) const;

 private:
  class Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace puna
