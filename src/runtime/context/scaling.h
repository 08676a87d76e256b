#pragma once

#include "base/thread_pool.h"

namespace puna {

// How some work would divide among cores, if barriers were free and memory kept up.
struct Scaling {
  double barriers = 0;        // for each step
  double serial_share = 0;    // of one thread's time, outside the pool's jobs
  double amdahl_speedup = 0;  // over one thread
  double item_speedup = 0;    // the same, but a job lasts as long as its busiest thread's items
};

// From the log of `steps` steps that took one thread `seconds` in all.
Scaling scaling_of(std::span<const ThreadPool::JobTime> jobs, double seconds, int64_t steps,
                   int cores);

}  // namespace puna
