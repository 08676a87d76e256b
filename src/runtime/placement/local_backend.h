#pragma once

#include "base/thread_pool.h"
#include "plan/backend.h"
#include "runtime/placement/footprint.h"

namespace puna {

// Runs a plan, or a part of one, on this process's own hardware. The plan and the pool must outlive
// it.
std::unique_ptr<Backend> make_local_backend(const Plan& plan, const ContextOptions& options,
                                            const Budget& budget, ThreadPool& pool);

// Loads the matrices that the budget has room for, for any number of contexts. The plan of `needs`
// must outlive them. `advance` may be empty, and may throw.
SharedWeights load_shared_weights(const Footprint& needs, const Budget& budget, ThreadPool& pool,
                                  const std::function<void(double)>& advance);

}  // namespace puna
