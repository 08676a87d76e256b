#pragma once

#include <map>
#include <mutex>

#include "backends/cuda/buffer.h"
#include "plan/device.h"

namespace puna::cuda {

uint64_t packed_bytes(const Bank& bank);
// Counts each matrix once, however often the plan uses it.
uint64_t packed_bytes(const Plan& plan);

struct PackedBank {
  Pointer<const uint32_t> tiles = {};
  Pointer<const float> factors = {};
  Address grid = 0;
};
// Keyed by each bank's first matrix.
using PackedBanks = std::map<const Weights*, PackedBank>;

// Matrices on a GPU, for any number of plans of one checkpoint. Any thread may use it.
class WeightStore final : public DeviceWeights {
 public:
  explicit WeightStore(const Gpu& gpu) : gpu_(gpu), queue_(open_queue(gpu)) {}

  // Uploads the matrices that are not there yet. `progress` may be empty, and may throw.
  PackedBanks load(const Plan& plan, ThreadPool& pool, const std::function<void(double)>& progress);
  uint64_t missing_bytes(const Plan& plan) const override;

 private:
  PackedBank upload(const Bank& bank, Address address, ThreadPool& pool);

  const Gpu& gpu_;
  std::unique_ptr<Queue> queue_;
  mutable std::mutex mutex_;
  std::vector<Buffer> buffers_;
  std::map<std::string, PackedBank> by_identity_;
};

}  // namespace puna::cuda
