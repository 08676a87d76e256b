#include "runtime/context/scaling.h"

#include "base/numbers.h"

namespace puna {

Scaling scaling_of(std::span<const ThreadPool::JobTime> jobs, double seconds, int64_t steps,
                   int cores) {
  double shared = 0;
  double busiest = 0;
  for (const auto& [items, time] : jobs) {
    shared += time;
    busiest += time / items * divide_up(items, cores);
  }
  const double serial = seconds - shared;
  return {double(jobs.size()) / double(steps), serial / seconds,
          seconds / (serial + shared / cores), seconds / (serial + busiest)};
}

}  // namespace puna
