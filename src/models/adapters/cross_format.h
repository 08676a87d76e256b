#pragma once

#include "models/adapters/names.h"

// Translates a LoRA adapter's deltas for a model in the other format: PEFT for a GGUF model, or
// GGUF for a folder. A delta that fits no tensor keeps its name.
namespace puna {

std::vector<LoraDelta> peft_on_gguf(const std::vector<LoraDelta>& deltas, const Checkpoint& gguf);
std::vector<LoraDelta> gguf_on_folder(const std::vector<LoraDelta>& deltas,
                                      const Checkpoint& folder, const MatrixSizes& sizes);

}  // namespace puna
