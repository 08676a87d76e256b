#pragma once

#include <unordered_map>

#include "plan/plan.h"

namespace puna::cpu {

// A linear op whose result only the next linear op reads, as in a feed-forward block. It converts
// each panel for that op while the panel is in L1, and the result never reaches the arena.
struct Handover {
  const Op* reader = nullptr;
  std::optional<Function> activation = {};  // of a Map between the two, which is then skipped
};

// By the op that hands over. No op both reads a handover and makes one.
std::unordered_map<const Op*, Handover> find_handovers(const Plan& plan);

}  // namespace puna::cpu
