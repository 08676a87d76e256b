#pragma once

#include "models/adapters/names.h"

// An adapter of one format on a model of the other. A change that has no place keeps its name.
namespace puna {

std::vector<Change> peft_on_gguf(const std::vector<Change>& changes, const Checkpoint& gguf);
std::vector<Change> gguf_on_folder(const std::vector<Change>& changes, const Checkpoint& folder,
                                   const MatrixSizes& sizes);

}  // namespace puna
