#pragma once

#include "server/call.h"

namespace puna::server::llama {

// Under the names that a request would give them.
OrderedJson settings_json(const ServedModel& model, const GenerateOptions& options);

}  // namespace puna::server::llama
