#pragma once

#include <memory>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"
#include "plan/backend.h"

namespace puna::cpu {

// Vector kernels that give the reference back end's bits. It packs up to `weight_budget` bytes of
// matrices, and reads the others from their files. The plan and the pool must outlive it.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                      uint64_t weight_budget = UINT64_MAX);

// The best of a few reads of `size` bytes, in bytes per second.
double measure_bandwidth(const Kernels& kernels, ThreadPool& pool, size_t size);

}  // namespace puna::cpu
