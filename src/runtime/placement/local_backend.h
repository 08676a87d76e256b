#pragma once

#include "runtime/placement/footprint.h"

namespace puna {

// Runs the budget's placement on this process's own devices. The plan that was placed and the pool
// must outlive the result.
std::unique_ptr<Backend> make_local_backend(const ContextOptions& options, const Budget& budget,
                                            ThreadPool& pool);

// Loads the matrices that the budget has room for, for any number of contexts. The plan that was
// placed must outlive them. `progress` may be empty, and may throw.
SharedWeights load_shared_weights(const Budget& budget, ThreadPool& pool,
                                  const std::function<void(double)>& progress);

}  // namespace puna
