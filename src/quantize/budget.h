#pragma once

#include "quantize/sensitivity.h"

namespace puna {

// The types that a size may give a tensor, the smallest first.
std::vector<const Format*> types_for(const Tensor& tensor);

// From the smallest types, spends up to `spare_bytes` where they lower the KL divergence most.
void spend_budget(std::vector<Ladder> ladders, uint64_t spare_bytes);

}  // namespace puna
