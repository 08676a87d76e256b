#pragma once

#include "models/model.h"

// DeepSeekMoE (Dai et al., 2024): routed experts, beside shared ones that every token uses.
namespace puna {

// Adds the layer's experts to `x` or, in a layer that has none, its dense network.
void add_shared_and_routed_experts(const Layer& layer, Value& x, Value normed, const Route& usual);

void map_shared_experts(FolderMapping& mapping);
// With DeepSeek-V3's routing, and its layers that predict further tokens.
void map_sigmoid_experts(FolderMapping& mapping);

}  // namespace puna
