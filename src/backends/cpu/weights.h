#pragma once

#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"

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
  // Writes sums[tokens][kPanelRows]. `scratch` takes the panel, if it has to be packed first.
  void multiply(int index, Activations x, float* sums, Scratch& scratch) const;
};

// A plan's matrices.
class PackedWeights {
 public:
  PackedWeights(const Plan& plan, const Kernels& kernels, ThreadPool& pool, const Packing& packing);

  const PanelMatrix& operator[](const Tensor& matrix) const { return matrices_.at(&matrix); }

  // Whether the tensor is a packed matrix too, as an embedding table is when the head is tied to
  // it.
  bool has_copy_of(const Tensor& tensor) const { return copied_.contains(tensor.bytes.data()); }

  Bytes memory() const { return memory_.bytes(); }

 private:
  std::unordered_map<std::string, const PanelMatrix*> by_identity_;
  std::unordered_map<const Tensor*, PanelMatrix> matrices_;
  std::unordered_set<const uint8_t*> copied_;
  Mapping memory_;
};

}  // namespace puna::cpu
