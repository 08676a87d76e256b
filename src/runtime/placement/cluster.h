#pragma once

#include "base/thread_pool.h"
#include "plan/backend.h"
#include "runtime/placement/footprint.h"

namespace puna {

// Several processes that compute one model together, for one context at a time.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // The threads for this process, if the options give no number.
  virtual int usual_threads() const = 0;
  // Budget::cache is the largest KV cache for which each process has room for its share.
  virtual Budget divide_memory(const Footprint& footprint, const ContextOptions& options) = 0;
  // `pool` computes this process's part, and must outlive the result.
  virtual std::unique_ptr<Backend> load(const ContextOptions& options, ThreadPool& pool) = 0;
};

}  // namespace puna
