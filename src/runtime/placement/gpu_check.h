#pragma once

#include "base/thread_pool.h"
#include "runtime/placement/device_choice.h"

namespace puna {

// Throws unless the GPU passes the quick self-test. A pass is remembered in Puna's cache folder,
// for that device, its driver and these kernels.
void require_right_results(const cuda::Gpu& gpu, ThreadPool& pool);

}  // namespace puna
