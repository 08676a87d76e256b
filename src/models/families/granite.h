#pragma once

#include "models/mapping/gguf_draft.h"
#include "models/mapping/gguf_layout.h"

namespace puna {

// A multiplier that a folder lacks is 1, even that of the attention scores.
void amend_granite(Model& folder, GgufDraft& draft);

// Llama's, with each gate apart from the matrix that it gates.
Pieces granite_layout(const Model& gguf, const std::string& name, int rows);

}  // namespace puna
