#pragma once

#include <memory>

#include "base/digest.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

inline constexpr double kMaxAdapterScale = 1000;

// What a LoRA adapter adds to one matrix: `factor` * `up` * `down`, or alpha / rank * B * A.
struct LoraDelta {
  std::string tensor;
  Tensor up;    // [outputs, rank], or for a table [entries, rank]
  Tensor down;  // [rank, inputs], or for a table [rank, width]
  float factor = 1;
  bool is_lookup = false;  // applies to the embedding table, not to a tied LM head
  int expert = 0;          // in a tensor that stacks `experts` matrices
  int experts = 1;
};

// The same delta, for the transposed matrix.
LoraDelta transposed(LoraDelta delta);
// Throws unless `tensor` has the delta's rows, columns and experts.
void check_shape(const LoraDelta& delta, const Tensor& tensor);

// A LoRA adapter as read from its files, with tensor names as they spell them.
struct Adapter {
  std::shared_ptr<const Checkpoint> files;
  Digest digest = {};
  std::string architecture = {};  // empty if it does not say
  std::vector<LoraDelta> deltas = {};
  std::vector<Tensor> copies = {};  // whole model tensors that PEFT saved with the adapter
};

// Reads a GGUF file, a PEFT folder or an old ggla file, which needs the model's head size. Refuses
// every variant that is more than plain LoRA, such as DoRA.
Adapter read_adapter(const Path& path, const Checkpoint& model);

}  // namespace puna
