#pragma once

#include "runtime/split/cut.h"

namespace puna::split {

// Lays out a part's pages with only the caches, index keys and state that its ops use, and points
// the ops there. They come with the whole plan's numbers. `sources` is that of a Schedule.
void keep_own_shares(const Plan& whole, const std::map<int, int>& sources, int number,
                     PartPlan& part);

}  // namespace puna::split
