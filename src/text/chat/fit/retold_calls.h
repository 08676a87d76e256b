#pragma once

#include <nlohmann/json_fwd.hpp>

namespace puna {

// For `tool_choice: none`: retells earlier tool calls and their results in plain words, in user
// messages, since a model copies the markup that it sees. The results must be paired
// (pair_results).
void retell_calls(nlohmann::ordered_json& messages);

}  // namespace puna
