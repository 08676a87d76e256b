#pragma once

#include <span>
#include <vector>

#include "base/json.h"

namespace puna {

// What a template is given, while it is being fitted. Its tool results are paired (pair_results).
struct TemplateInput {
  OrderedJson messages;
  OrderedJson tools;
  OrderedJson variables;
  bool writes_calls_as_text = false;
};

// One way to change a conversation for a template that rejects it. A rewrite keeps all of the
// user's text, and changes a message in the same way whatever later turns bring, so that the prefix
// cache still serves the next turn.
struct Rewrite {
  // Rewrites of `tools` run before ToolPrompt turns tools into text, and those of `turns` after it.
  enum class Stage { tools, turns };

  Stage stage;
  bool (*apply)(TemplateInput&);  // returns whether it changed anything
  const char* warning;
  // Conversations that show whether a template needs this, as lists of names for `probe_input`.
  std::vector<std::vector<const char*>> probes = {};
};

// In the order in which they run. Of two that mend the same fault, the milder comes first.
std::span<const Rewrite> rewrites();

// A small conversation made of the sample messages and tools with these names.
TemplateInput probe_input(std::span<const char* const> names, bool has_tools);

// Renames "developer" messages to "system".
void rename_developer(OrderedJson& messages);
// Joins the leading system messages, since many templates take only one.
void join_leading_system(OrderedJson& messages);
// The user message that goes first where a conversation needs one.
OrderedJson opening_message();

}  // namespace puna
