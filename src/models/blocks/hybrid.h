#pragma once

#include "models/model.h"

// What the models share that have other layers among those of attention.
namespace puna {

// The negative rates in ssm_a. A folder holds the logarithms of their sizes.
std::vector<float> decay_rates(const Layer& layer, int heads);

// For each layer, as a GGUF lists them: none where there is this tensor in place of attention.
Metadata::Integers key_heads_without(Model& model, std::string_view tensor);

}  // namespace puna
