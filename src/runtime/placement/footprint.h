#pragma once

#include <cstdint>

#include "backends/devices/device_choice.h"
#include "models/registry.h"

namespace puna {

class Cluster;
struct Placement;

// A model's matrices, loaded once for any number of contexts.
struct SharedWeights {
  std::shared_ptr<const Placement> placement;
  std::map<const Device*, std::shared_ptr<DeviceWeights>> on_devices = {};
  uint64_t bytes = 0;     // that the CPU has packed, counted as they are in their files
  bool is_whole = false;  // the CPU has packed all of its matrices
};

// A zero leaves the choice to Puna.
struct ContextOptions {
  int threads = 0;
  int context_size = 0;  // of each sequence
  int batch_size = 0;    // tokens in a step
  uint64_t memory = 0;
  size_t expected_tokens = 0;  // that the cache is known to need, before any weight is packed
  uint64_t cache_limit = 0;    // in bytes, where it is to be less than the memory allows
  bool fits_context_to_cache = false;      // so that no sequence can run out of memory alone
  const SharedWeights* weights = nullptr;  // which must outlive the context
  Cluster* cluster = nullptr;              // the same; without one, this process computes alone
  DeviceChoice devices = {};
  // Made earlier for this plan and these options. It is used unless the GPUs' room has changed.
  std::shared_ptr<const Placement> placement = {};
};

// The memory that a model needs, known before any weight is read.
struct Footprint {
  const RecordedModel* model = nullptr;
  const Plan* plan = nullptr;  // the model's, or a part of it
  int context_size = 0;
  int batch_size = 0;
  int step_tokens = 0;   // the most, which for an encoder is a whole text
  uint64_t weights = 0;  // of the matrices; the embedding table stays in its file
  uint64_t working = 0;
  uint64_t adapters = 0;           // of `working`, since they always stay in memory
  uint64_t weights_per_token = 0;  // less the experts that a token does not use
  std::vector<StreamShape> streams = {};
  int held_tokens = 0;  // in a full sequence, an encoder's included

  // For each window, 0 for none: what a cell in view costs a token, where the weights cost 1.
  std::map<int, double> cell_costs = {};
  uint64_t experts = 0;  // of `weights`: those that a router chooses among

  // The most that one sequence holds.
  uint64_t cache(int64_t tokens) const;
  // The longest sequence, up to the context size, that fits a pool of this size.
  int longest_sequence(uint64_t pool_bytes) const;
  // A pool in which nothing falls out of a window, with this many recurrent states.
  uint64_t pool(int64_t tokens, int64_t slots) const;
  // A guess at the time that a prompt's token takes at this depth, where the first takes 1.
  double token_cost(int depth) const;
  uint64_t total() const { return weights + working + cache(held_tokens); }
};
Footprint footprint(const RecordedModel& model, const ContextOptions& options);
// Of a part of the model's plan.
Footprint footprint(const RecordedModel& model, const Plan& plan, const ContextOptions& options);

// How a memory limit is shared out.
struct Budget {
  uint64_t limit = 0;
  uint64_t packed_weights = 0;
  uint64_t cache = 0;
  std::shared_ptr<const Placement> placement = {};  // never null in the result of divide_memory
};
Budget divide_memory(const Footprint& needs, const ContextOptions& options);

}  // namespace puna
