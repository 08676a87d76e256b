#pragma once

#include <span>
#include <vector>

namespace puna {

// How many of each sequence's waiting tokens go into the next step: first the sequences that are
// decoding, then chunks of prompts in order, up to `budget`. With `whole`, a prompt is never cut,
// and one that is over the budget has a step to itself.
std::vector<int> schedule(std::span<const int> waiting, int budget, bool whole = false);

}  // namespace puna
