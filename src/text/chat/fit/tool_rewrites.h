#pragma once

#include "text/chat/fit/rewrites.h"

// The rewrites of tools, tool calls and their results. Each returns whether it changed anything.
namespace puna {

bool add_tool_types(TemplateInput& input);
bool add_descriptions(TemplateInput& input);
bool add_parameters(TemplateInput& input);
// Leaves each parameter a type and a description, and moves the rest of its schema into the latter.
bool flatten_schemas(TemplateInput& input);

// Gives a call a name if it has none, and wraps arguments that are no JSON object in one.
bool mend_calls(TemplateInput& input);
bool add_missing_results(TemplateInput& input);
bool make_stray_results_text(TemplateInput& input);
// Gives each call and its result one id of nine characters, the only form that Mistral's take.
bool replace_call_ids(TemplateInput& input);
bool name_results(TemplateInput& input);
bool split_parallel_calls(TemplateInput& input);
bool join_reasoning_beside_calls(TemplateInput& input);
bool split_text_from_calls(TemplateInput& input);
bool write_calls_as_text(TemplateInput& input);

}  // namespace puna
