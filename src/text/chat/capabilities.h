#pragma once

#include "text/chat/syntax.h"
#include "text/chat/template.h"

namespace puna {

// What a chat template supports, and which reasoning and tool-call syntax its model writes.
struct TemplateCapabilities {
  bool takes_system = false;
  bool lists_tools = false;
  const CallSyntax* calls = nullptr;           // null if it writes tool calls in no known syntax
  const ReasoningSyntax* reasoning = nullptr;  // null if it has no known reasoning tags
};

// Finds them by rendering trial conversations, and by searching the template's source.
TemplateCapabilities probe_capabilities(const ChatTemplate& chat_template);

}  // namespace puna
