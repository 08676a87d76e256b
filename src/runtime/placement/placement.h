#pragma once

#include <string>

#include "runtime/placement/footprint.h"
#include "runtime/placement/layer_fit.h"
#include "runtime/split/cut.h"

namespace puna {

// Which device runs each part of a plan, and how much memory that takes there. It holds no weights,
// so it can be kept while its model is unloaded.
struct Placement {
  struct Part {
    const Device* device = &cpu_device();
    // The layers that run on the device, apart from experts that stay on the CPU.
    int first_layer = 0;
    int end_layer = 0;  // `layers` + 1 if the part has the output head
    // Bytes of a GPU's memory. For the CPU, see `host`.
    uint64_t weights = 0;
    uint64_t working = 0;
    uint64_t cache = 0;  // left for the KV cache
  };

  Footprint host = {};                   // of the CPU's part
  std::vector<Part> parts = {Part{}};    // by default, the CPU runs the whole plan
  std::string why_cpu = {};              // why no GPU is used, where the user would expect one
  std::vector<const Device*> gpus = {};  // those that were considered
  std::vector<uint64_t> rooms = {};      // the bytes that each of them had to offer
  Assignment assignment = {};
  int layers = 0;
  int cpu_expert_layers = 0;           // layers with their experts on the CPU and the rest on a GPU
  std::optional<split::Cut> cut = {};  // if there are several parts
  // The largest KV cache for which each GPU has room for its share of every page.
  uint64_t pool_limit = uint64_t{1} << 62;

  bool uses_gpu() const { return parts.size() > 1 || parts[0].device->is_gpu(); }
  const Plan& plan_of(size_t part) const { return cut ? cut->parts[part].plan : *host.plan; }
};

// Chooses a device for each layer, and reads no weight. With shared weights, the plan follows their
// placement.
std::shared_ptr<const Placement> place(const Footprint& footprint, const ContextOptions& options);

// Whether a GPU's memory limits the KV cache, and not the host's.
inline bool is_bound_by_gpu(const Budget& budget) {
  return budget.placement->uses_gpu() && budget.cache == budget.placement->pool_limit;
}
inline constexpr const char* kRoomOnGpu =
    "put fewer layers there with -ngl, or choose smaller types with -ctk and -ctv";

// The memory that the whole plan takes on a device, without its KV cache.
uint64_t bytes_on(const Device& device, const Footprint& footprint);

// For the user: a line for each device, on what it holds. None if the CPU runs it all, as expected.
std::vector<std::string> describe(const Placement& placement);

// The parts' device names, joined by commas.
std::string device_names(const Placement& placement);

// What to tell the user, a line at a time: what went to which device, and which weights stay in
// their file. Nothing if the CPU holds them all.
std::vector<std::string> memory_notices(const Budget& budget);

}  // namespace puna
