#pragma once

#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"

namespace puna::cpu {

// A matrix as the kernels read it.
struct PanelMatrix {
  // The consecutive panels that the threads of one NUMA node compute.
  struct Share {
    int first = 0;
    int end = 0;
    uint8_t* packed = nullptr;  // null if they stay in the file, to be packed at each use

    int panels() const { return end - first; }
  };

  const Tensor* source = nullptr;
  const Family* family = nullptr;
  size_t panel_bytes = 0;
  int panels = 0;
  std::vector<Share> shares = {};

  bool is_packed() const { return shares[0].packed != nullptr; }
  uint8_t* packed_panel(int index) const;
  void pack(int index, uint8_t* out) const;
  // Writes sums[tokens][kPanelRows]. `scratch` takes the panel, if it has to be packed first.
  void multiply(int index, Activations x, float* sums, Scratch& scratch) const;
};

// The matrices to pack within `budget`, without repeats. Those that every token uses come first, in
// order, for as long as they fit. Routed experts are packed only if everything fits: otherwise the
// memory serves better as the system's page cache, which keeps the experts that are in use.
std::unordered_set<const Tensor*> matrices_to_pack(const Plan& plan, uint64_t budget);

// A plan's matrices, packed or left in their files. Adapters are packed outside the budget.
class PackedWeights final : public DeviceWeights {
 public:
  PackedWeights(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                const LoadOptions& options);

  const PanelMatrix& operator[](const Tensor& matrix) const { return matrices_.at(&matrix); }

  void lock_in_memory() const override;
  // True also of an embedding table that the output head is tied to.
  bool has_host_copy_of(const Tensor& tensor) const override {
    return copied_.contains(tensor.bytes.data());
  }

 private:
  std::unordered_map<std::string, const PanelMatrix*> by_identity_;
  std::unordered_map<const Tensor*, PanelMatrix> matrices_;
  std::unordered_set<const uint8_t*> copied_;
  // One for each NUMA node, so that no huge page holds the panels of two.
  std::vector<Mapping> memory_;
};

}  // namespace puna::cpu
