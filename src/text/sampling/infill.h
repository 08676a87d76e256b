#pragma once

#include "text/sampling/settings.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// The sampler for fill-in-the-middle (FIM), which would rather stop than pick an unlikely token.
// `tokenizer` must outlive it.
CustomSampler infill_sampler(const Tokenizer& tokenizer);

}  // namespace puna
