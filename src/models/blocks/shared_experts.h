#pragma once

#include "models/model.h"

// DeepSeekMoE (Dai et al., 2024): routed experts, beside shared ones that every token uses.
namespace puna {

// Adds the layer's experts to `x`, or its dense FFN if it has no router.
void add_shared_and_routed_experts(const Layer& layer, Value& x, Value normed, const Route& usual);

void map_shared_experts(FolderMapping& mapping);
// Like map_shared_experts, with DeepSeek-V3's sigmoid routing and its MTP layers.
void map_sigmoid_experts(FolderMapping& mapping);

}  // namespace puna
