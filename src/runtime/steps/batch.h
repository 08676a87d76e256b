#pragma once

#include "runtime/steps/positioned_sequence.h"

namespace puna::steps {

// The fields of puna_batch in include/puna.h. A null array is an empty span.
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
  std::function<void()> between_ops = [] {};  // may throw, to abort the batch
};

struct Results {
  struct Part {
    std::vector<int> rows;      // the batch's rows that name this sequence
    bool is_whole_text = true;  // the sequence began in this batch
    bool owns_rows = true;      // false if a shared row's result is another sequence's
  };
  std::vector<float> values;
  std::vector<int> rows;  // the batch's rows that `values` has, ascending
  std::map<int, Part> by_sequence;
};

// Computes a batch as llama_decode does. If it throws, the sequences are as they were.
Results decode_batch(Context& context, SequenceMap& sequences, const Batch& batch,
                     const BatchOptions& options);

}  // namespace puna::steps
