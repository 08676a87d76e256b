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
  // Tokens that the KV cache must hold, even if fewer weights are packed.
  size_t expected_tokens = 0;
  uint64_t cache_limit = 0;                // a cap on the KV cache, in bytes
  bool fits_context_to_cache = false;      // shortens the context to what the KV cache can hold
  const SharedWeights* weights = nullptr;  // must outlive the context
  Cluster* cluster = nullptr;              // likewise; null to compute alone
  DeviceChoice devices = {};
  // Made earlier for this plan and these options. It is used unless the GPUs' room has changed.
  std::shared_ptr<const Placement> placement = {};
  bool drafts = false;  // so spare memory may go to tables of continuations
};

// The memory that a model needs on the CPU, in bytes, known before any weight is read.
struct Footprint {
  const RecordedModel* model = nullptr;
  const Plan* plan = nullptr;  // the model's, or a part of it
  int context_size = 0;
  int batch_size = 0;
  int step_tokens = 0;             // the most tokens in a step; for an encoder, a whole text
  uint64_t weights = 0;            // the matrices; the embedding table stays in its file
  uint64_t working = 0;            // the program, the adapters, and the activations of a step
  uint64_t adapters = 0;           // the part of `working` that is LoRA adapters
  uint64_t continuations = 0;      // the most that the tables that draft tokens can use
  uint64_t weights_per_token = 0;  // the bytes that decoding reads for one token
  std::vector<StreamShape> streams = {};
  int held_tokens = 0;  // the tokens in a full sequence, an encoder's included

  // By sliding window (0 for none): the time that attending to one cell takes, as a share of the
  // time that a token's matrix products take.
  std::map<int, double> cell_costs = {};
  uint64_t experts = 0;  // the part of `weights` that is routed experts

  // The most KV cache that one sequence of this many tokens holds.
  uint64_t cache(int64_t tokens) const;
  // The longest sequence, up to the context size, that fits a KV cache of this size.
  int longest_sequence(uint64_t pool_bytes) const;
  // A KV cache that keeps all of `tokens`, even behind a window, and `states` recurrent states.
  uint64_t pool(int64_t tokens, int64_t states) const;
  // Estimates a prefill token's time at this depth, relative to the first token's.
  double token_cost(int depth) const;
  uint64_t total() const { return weights + working + cache(held_tokens); }
};
Footprint footprint(const RecordedModel& model, const ContextOptions& options);
// The footprint of a part of the model's plan.
Footprint footprint(const RecordedModel& model, const Plan& plan, const ContextOptions& options);

// The weights that the plan's MTP head reads for a token, as a share of those that decoding reads.
double mtp_cost(const Plan& plan);

// What the tables of continuations get with no memory to spare. It is a part of `working`.
inline constexpr uint64_t kLeastContinuationBytes = uint64_t{1} << 20;

// How memory is divided, in bytes. `limit` and `packed_weights` are of the host.
struct Budget {
  uint64_t limit = 0;
  uint64_t packed_weights = 0;
  uint64_t cache = 0;
  std::shared_ptr<const Placement> placement = {};   // never null in the result of divide_memory
  uint64_t continuations = kLeastContinuationBytes;  // for the tables that draft tokens
};
Budget divide_memory(const Footprint& footprint, const ContextOptions& options);

// Whether a model gets all that it can use: a KV cache of `cache` bytes, all weights packed, and,
// where there are GPUs, all layers on them.
bool fits_whole(const Footprint& footprint, uint64_t cache, ContextOptions options);

}  // namespace puna
