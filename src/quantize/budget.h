#pragma once

#include "quantize/chunks.h"
#include "quantize/mixes.h"

namespace puna {

// Gives each tensor that is not fixed the smallest type that its width allows.
void choose_smallest(Choices& choices);

// From there, spends up to `spare_bytes` where they lower the KL divergence most. It measures, on
// `sample`, what rounding each kind of tensor at each depth does to the model's output.
void spend_budget(const Checkpoint& checkpoint, Choices& choices, uint64_t spare_bytes,
                  const Chunks& sample, const ContextOptions& options, const Progress& progress);

}  // namespace puna
