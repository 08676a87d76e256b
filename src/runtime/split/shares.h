#pragma once

#include "runtime/split/cut.h"

namespace puna::split {

// Lays out a part's pages with only the KV caches, index keys and state that its ops use, and
// renumbers the ops to match. `sources` is Schedule::sources.
void keep_own_shares(const Plan& whole, const std::map<int, int>& sources, int number,
                     PartPlan& part);

}  // namespace puna::split
