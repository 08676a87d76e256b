#pragma once

#include "adapters/adapter.h"

namespace puna {

// Whether it names the matrix that gives the logits, in a GGUF file or in a folder.
bool is_head_name(std::string_view name);
// The same for the table of tokens.
bool is_table_name(std::string_view name);

// The adapter's changes under the names of the model's tensors, in the order of their rows and
// columns. Those of the head and of the table of tokens keep their names, as do any with no place.
std::vector<Change> in_terms_of(const Checkpoint& model, const Adapter& adapter);

}  // namespace puna
