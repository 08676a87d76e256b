#pragma once

#include <cstdint>

#include "models/registry.h"

namespace puna {

// A zero leaves the choice to Puna.
struct ContextOptions {
  int threads = 0;
  int context_size = 0;  // of each sequence
  int batch_size = 0;    // tokens in a step
  uint64_t memory = 0;
  size_t expected_tokens = 0;  // that the cache is known to need, before any weight is packed
};

// The memory that a model needs, known before any weight is read.
struct Footprint {
  int context_size = 0;
  int batch_size = 0;
  uint64_t weights = 0;  // of the matrices; the embedding table stays in its file
  uint64_t working = 0;
  uint64_t weights_per_token = 0;  // less the experts that a token does not use
  std::vector<StreamShape> streams = {};
  int held_tokens = 0;  // in a full sequence, an encoder's included

  uint64_t cache(int64_t tokens) const;
  uint64_t total() const { return weights + working + cache(held_tokens); }
};
Footprint footprint(const RecordedModel& model, const ContextOptions& options);

// How a memory limit is shared out.
struct Budget {
  uint64_t limit = 0;
  uint64_t packed_weights = 0;
  uint64_t cache = 0;
};
Budget divide_memory(const Footprint& needs, const ContextOptions& options);

}  // namespace puna
