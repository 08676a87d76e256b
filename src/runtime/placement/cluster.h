#pragma once

#include "base/thread_pool.h"
#include "plan/backend.h"
#include "runtime/placement/footprint.h"

namespace puna {

// Several processes that compute one model together, for one context at a time.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // For this process, if the options name no number.
  virtual int usual_threads() const = 0;
  // Its cache is the most that a pool of the whole plan's pages may hold, so that each process has
  // room for its share of them.
  virtual Budget divide_memory(const Footprint& needs, const ContextOptions& options) = 0;
  // `pool` is for this process's part, and must outlive the result.
  virtual std::unique_ptr<Backend> load(const ContextOptions& options, ThreadPool& pool) = 0;
};

}  // namespace puna
