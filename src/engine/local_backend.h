#pragma once

#include "base/thread_pool.h"
#include "engine/footprint.h"
#include "plan/backend.h"

namespace puna {

// Runs a plan, or a part of one, on this process's own hardware. The plan and the pool must outlive
// it.
std::unique_ptr<Backend> make_local_backend(const Plan& plan, const ContextOptions& options,
                                            const Budget& budget, ThreadPool& pool);

}  // namespace puna
