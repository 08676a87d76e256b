#pragma once

#include <memory>

#include "text/chat/template.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

struct ChatRequest;
struct Constraint;
struct ReplyRules;

struct PreparedChat {
  std::vector<Token> prompt;
  std::shared_ptr<const ReplyRules> rules;
  bool continues_text = false;
  std::vector<std::string> warnings = {};
};

// Turns one model's requests into prompts, and into the rules for their replies. It must outlive
// those. Any thread may use it.
class Prompter {
 public:
  Prompter(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template);

  const std::optional<ChatTemplate>& chat_template() const;
  // Both need a template.
  bool reasons() const;
  std::string_view call_syntax_name() const;

  // These two need a template. All three throw for whatever cannot be honoured.
  MarkedText render(const ChatRequest& request) const;
  PreparedChat prepare(const ChatRequest& request) const;
  // For the reply to a raw prompt.
  std::shared_ptr<const ReplyRules> constrain(const Constraint& constraint) const;

 private:
  class Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace puna
