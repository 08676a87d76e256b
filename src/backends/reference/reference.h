#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "plan/backend.h"

namespace puna {

// Plain scalar loops that define every op's result, bit for bit. Both arguments must outlive it.
std::unique_ptr<Backend> make_reference_backend(const Plan& plan, ThreadPool& pool);

}  // namespace puna
