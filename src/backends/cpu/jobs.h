#pragma once

#include "backends/cpu/linear.h"

namespace puna::cpu {

// Consecutive ops that the back end runs together, with as few barriers as they allow.
struct CpuJob {
  // A run of light (per-row) ops, linear ops with the same input, a CacheWrite and the Attend that
  // reads it, or any one op.
  std::span<const Op> ops;
  // After light ops: linear ops with the same rows, whose input is converted as it is made.
  std::span<const Op> linears = {};
  // If the job reads weights: those of the next one that does, unless a router chooses them.
  PanelOrder next_panels = {};
};

std::vector<CpuJob> jobs_of(const Plan& plan, std::span<const Op> ops, const LinearRunner& linear);

}  // namespace puna::cpu
