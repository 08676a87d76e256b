#pragma once

#include "base/json.h"
#include "base/marked_text.h"
#include "text/chat/syntax.h"

namespace puna {

// Writes tools into the messages, for a template that has no place for them.
class ToolPrompt {
 public:
  ToolPrompt();

  // Puts the tools, and an example of a call in `syntax`, after the system message or, if the
  // template takes none, before the user's first.
  void describe(OrderedJson& messages, const OrderedJson& tools, const CallSyntax& syntax,
                bool takes_system);
  // Makes earlier calls the assistant's text, in the generic syntax, and their results the user's.
  void rewrite_history(OrderedJson& messages);

  // Markers must count as the template's own bytes, so the messages have only had stand-ins for
  // them.
  MarkedText with_markers(const MarkedText& prompt) const;

 private:
  std::string stand_in(const std::string& markup);
  std::string calls_text(const OrderedJson& calls, const std::string& where);

  std::string prefix_;  // of every stand-in; no request can know it
  std::vector<std::string> markups_;
};

}  // namespace puna
