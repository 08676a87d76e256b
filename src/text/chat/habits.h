#pragma once

#include "text/chat/syntax.h"
#include "text/chat/template.h"

namespace puna {

// What a template shows of its model, when it is given a trial conversation.
struct TemplateHabits {
  bool takes_system = false;
  bool lists_tools = false;
  const CallSyntax* calls = nullptr;           // null if it writes none that Puna knows
  const ReasoningSyntax* reasoning = nullptr;  // the same
};

TemplateHabits habits_of(const ChatTemplate& chat_template);

}  // namespace puna
