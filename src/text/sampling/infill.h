#pragma once

#include "text/sampling/settings.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// For filling in code, where it is better to stop than to guess. `tokenizer` must outlive it.
CustomSampler infill_sampler(const Tokenizer& tokenizer);

}  // namespace puna
