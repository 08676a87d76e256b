#pragma once

#include <memory>

#include "base/digest.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

inline constexpr double kMaxAdapterScale = 1000;

// What an adapter adds to one matrix: `factor` times `up` times `down`.
struct Change {
  std::string tensor;
  Tensor up;    // [outputs, rank], or for a table [entries, rank]
  Tensor down;  // [rank, inputs], or for a table [rank, width]
  float factor = 1;
  bool is_lookup = false;  // so it changes a table, and not a head that is tied to it
  int expert = 0;          // in a tensor that stacks `experts` matrices
  int experts = 1;
};

// The same change, to the transposed matrix.
Change transposed(Change change);
// Throws unless the tensor has the change's rows, columns and experts.
void check_shape(const Change& change, const Tensor& tensor);

// A LoRA adapter, under its own names.
struct Adapter {
  std::shared_ptr<const Checkpoint> files;
  Digest digest = {};
  std::string architecture = {};  // empty if it does not say
  std::vector<Change> changes = {};
  std::vector<Tensor> copies = {};  // of whole tensors of the model, which PEFT saves beside them
};

// A GGUF file, a PEFT folder, or a ggla file, which needs the model's head size. It refuses every
// variant that is more than a sum of products.
Adapter read_adapter(const Path& path, const Checkpoint& model);

}  // namespace puna
