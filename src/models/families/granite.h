#pragma once

#include "models/mapping/gguf_builder.h"
#include "models/mapping/gguf_layout.h"

namespace puna {

// One of Granite's four multipliers. If a folder lacks it, it is 1, even for the attention scores.
// If a GGUF lacks it or has 0, it is `in_gguf`.
float granite_multiplier(const Model& model, std::string_view key, float in_gguf = 1);
void map_granite_multipliers(FolderMapping& mapping);
void amend_granite(Model& folder, GgufBuilder& builder);

// Llama's layout, with fused gate and up matrices split in two.
TensorParts granite_layout(const Model& gguf, const std::string& name, int rows);

}  // namespace puna
