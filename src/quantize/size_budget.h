#pragma once

#include "quantize/sensitivity.h"

namespace puna {

// The types that --size may give a tensor, the smallest first.
std::vector<const Format*> types_for(const Tensor& tensor);

// Upgrades tensors from their smallest types, spending up to `spare_bytes` where that lowers the KL
// divergence most.
void spend_budget(std::vector<Sensitivity> sensitivities, uint64_t spare_bytes);

}  // namespace puna
