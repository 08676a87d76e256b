#pragma once

#include "runtime/steps/track.h"

namespace puna::steps {

// As puna_batch, with an empty span for a null array.
struct Batch {
  size_t rows = 0;
  std::span<const Token> tokens = {};
  std::span<const float> embeddings = {};
  std::span<const int> positions = {};
  std::span<const int> sequence_counts = {};
  std::span<const int> sequences = {};
  std::span<const uint8_t> wanted = {};
  std::span<const int> types = {};
};

struct BatchOptions {
  Role role = Role::main;
  std::span<const float> adapter_scales = {};
  bool keeps_windows = false;
  std::function<void()> between_ops = [] {};  // it may throw
};

struct Results {
  struct Part {
    std::vector<int> rows;  // of the batch
    bool is_whole_text = true;
    bool owns_rows = true;  // or shares them with sequences that were in the same state
  };
  std::vector<float> values;
  std::vector<int> rows;  // of the batch, ascending
  std::map<int, Part> by_sequence;
};

// If it throws, the tracks are as they were.
Results decode_batch(Context& context, Tracks& tracks, const Batch& batch,
                     const BatchOptions& options);

}  // namespace puna::steps
