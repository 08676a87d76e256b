#pragma once

#include "serving/apis/call.h"

namespace puna::serving::llama {

// Under the names that a request would give them.
OrderedJson settings_json(const ServedModel& model, const GenerateOptions& options);
// The model's adapters with these scales or, if there are none, with their present defaults.
OrderedJson adapters_json(const ServedModel& model, std::vector<float> scales = {});

}  // namespace puna::serving::llama
