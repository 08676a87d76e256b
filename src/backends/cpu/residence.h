#pragma once

#include <unordered_set>

#include "plan/plan.h"

namespace puna::cpu {

// Null unless the op is a bank of experts that a router chooses among.
const ExpertLinear* routed_bank(const Op& op);

// Neither of these holds a repeat of an earlier matrix.
std::unordered_set<const Tensor*> routed_matrices(const Plan& plan);
// Those that every token uses come first, in order, for as long as they fit the budget. Routed
// experts are packed only if everything fits: otherwise the memory serves better as the system's
// page cache, which keeps the ones that are in use.
std::unordered_set<const Tensor*> matrices_to_pack(const Plan& plan, uint64_t budget);

}  // namespace puna::cpu
