#pragma once

#include "base/json.h"
#include "base/marked_text.h"
#include "text/chat/syntax.h"

namespace puna {

// Tool calling for a template without tool support: writes tools, calls and results as plain text.
class ToolPrompt {
 public:
  ToolPrompt();

  // Puts the tools, and an example of a call in `syntax`, after the system message or, if the
  // template takes none, before the user's first.
  void describe(OrderedJson& messages, const OrderedJson& tools, const CallSyntax& syntax,
                bool takes_system);
  // Makes earlier calls the assistant's text, in the generic syntax, and their results the user's.
  void rewrite_history(OrderedJson& messages);

  // Replaces the placeholders in a rendered prompt with the real tags. Tags cannot go through the
  // messages, as they would count as user text and never become control tokens.
  MarkedText with_delimiters(const MarkedText& prompt) const;

 private:
  std::string placeholder(const std::string& markup);
  std::string calls_text(const OrderedJson& calls, const std::string& where);

  std::string prefix_;  // starts every placeholder; random, so no request can forge one
  std::vector<std::string> markups_;
};

}  // namespace puna
