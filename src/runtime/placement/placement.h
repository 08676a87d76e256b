#pragma once

#include "runtime/placement/footprint.h"
#include "runtime/placement/layer_fit.h"
#include "runtime/split/cut.h"

namespace puna {

namespace cuda {
class WeightStore;
}

// Which device runs each part of a plan, and what that takes there.
struct Placement {
  struct Part {
    const cuda::Gpu* gpu = nullptr;  // null for the CPU
    int first_layer = 0;             // of those that it has whole, or but for their experts
    int end_layer = 0;               // past the model's last, if it has the output
    // The rest is of a GPU.
    std::shared_ptr<cuda::WeightStore> store = {};
    uint64_t weights = 0;
    uint64_t working = 0;
    uint64_t cache = 0;  // that it has room for
  };

  std::vector<Part> parts = {};  // none if the CPU has it all
  std::string remark = {};       // why that is, where the user would expect a GPU
  std::vector<const cuda::Gpu*> gpus = {};
  Assignment assignment = {};
  int layers = 0;
  int cpu_expert_layers = 0;           // that have experts there, and the rest on a GPU
  std::optional<split::Cut> cut = {};  // if there are several parts
  Footprint host = {};
  uint64_t pool_limit = uint64_t{1} << 62;  // so that each GPU has room for its shares of the pages

  const Plan& plan_of(size_t part) const { return cut ? cut->parts[part].plan : *host.plan; }
};

// Null if the CPU has it all, and there is nothing to remark. It reads no weight. With shared
// weights, it places the plan as they were placed.
std::shared_ptr<const Placement> place(const Footprint& needs, const ContextOptions& options);

// What is left for the CPU.
inline const Footprint& host_needs(const Footprint& needs, const Placement* placement) {
  return placement != nullptr && !placement->parts.empty() ? placement->host : needs;
}

// Whether it is a GPU that limits the cache, and not the host's memory.
inline bool is_bound_by_gpu(const Budget& budget) {
  return budget.placement != nullptr && budget.cache == budget.placement->pool_limit;
}
inline constexpr const char* kRoomOnGpu =
    "put fewer layers there with -ngl, or choose smaller types with -ctk and -ctv";

// To have all of a plan on this GPU, with no cache.
uint64_t bytes_on(const cuda::Gpu& gpu, const Footprint& needs);

// What went where, with a line for each device.
std::vector<std::string> describe(const Placement& placement);

// Such as "cpu", "cuda:0" or "cpu,cuda:0,cuda:1". The placement may be null.
std::string device_names(const Placement* placement);

}  // namespace puna
