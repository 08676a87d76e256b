#pragma once

#include <memory>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"
#include "plan/backend.h"

namespace puna::cpu {

class PackedWeights;

// Matrices are packed within the budget, as residence.h describes, and the others are read from
// their files. The results are the same either way. The adapters' are packed beside the budget.
struct Packing {
  uint64_t budget = UINT64_MAX;
  // Those of another plan of the same checkpoint, which cost nothing. It must outlive its users.
  const PackedWeights* shared = nullptr;
  std::function<void(double fraction)> advance = {};  // on the calling thread; it may throw
};

// Vector kernels that give the reference back end's bits. The plan and the pool must outlive it.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                      const Packing& packing = {});

// The best of a few reads of `size` bytes, in bytes per second.
double measure_bandwidth(const Kernels& kernels, ThreadPool& pool, size_t size);

}  // namespace puna::cpu
