#pragma once

#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"

namespace puna::cpu {

// A matrix as the kernels read it.
struct PanelMatrix {
  const Tensor* source = nullptr;
  const Family* family = nullptr;
  size_t panel_bytes = 0;
  int panels = 0;
  uint8_t* packed = nullptr;  // null if it stays in the file, to be packed at each use

  size_t resident_bytes() const { return (panels * panel_bytes + 63) / 64 * 64; }
  void pack(int index, uint8_t* out) const;
  const uint8_t* panel(int index, Scratch& scratch) const;
};

// Packs a plan's matrices, in order, for as long as they fit `budget`. The results are the same
// either way. The adapters' are always packed, beside the budget.
class PackedWeights {
 public:
  PackedWeights(const Plan& plan, const Kernels& kernels, ThreadPool& pool, uint64_t budget);

  const PanelMatrix& operator[](const Tensor& matrix) const { return matrices_.at(&matrix); }

  // Whether the tensor is a packed matrix too, as an embedding table is when the head is tied to
  // it.
  bool has_copy_of(const Tensor& tensor) const { return copied_.contains(tensor.bytes.data()); }

 private:
  std::unordered_map<const Tensor*, PanelMatrix> matrices_;
  std::unordered_set<const uint8_t*> copied_;
  Mapping memory_;
};

}  // namespace puna::cpu
