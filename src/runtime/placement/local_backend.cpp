#include "runtime/placement/local_backend.h"

#include "backends/check/self_test.h"
#include "runtime/placement/placement.h"
#include "runtime/split/split_backend.h"

namespace puna {

std::unique_ptr<Backend> make_local_backend(const ContextOptions& options, const Budget& budget,
                                            ThreadPool& pool) {
  const Placement& placement = *budget.placement;
  const auto make_part = [&](int index, const Plan& plan) {
    const Device& device = *placement.parts[index].device;
    require_right_results(device, pool);
    LoadOptions load{budget.packed_weights};
    if (const SharedWeights* shared = options.weights) {
      load.budget = shared->is_whole ? UINT64_MAX : 0;
      if (shared->on_devices.contains(&device)) load.shared = shared->on_devices.at(&device);
    }
    return device.make_backend(plan, pool, load);
  };
  return placement.cut ? split::make_backend(*placement.cut, make_part)
                       : make_part(0, placement.plan_of(0));
}

SharedWeights load_shared_weights(const Budget& budget, ThreadPool& pool,
                                  const std::function<void(double)>& progress) {
  const Placement& placement = *budget.placement;
  SharedWeights shared{.placement = budget.placement,
                       .bytes = budget.packed_weights,
                       .is_whole = budget.packed_weights == placement.host.weights};
  const size_t parts = placement.parts.size();
  for (size_t i = 0; i < parts; ++i) {
    const Device& device = *placement.parts[i].device;
    require_right_results(device, pool);
    LoadOptions load{budget.packed_weights};
    if (progress)
      load.progress = [&](double done) { progress((double(i) + done) / double(parts)); };
    if (auto weights = device.load_weights(placement.plan_of(i), pool, load))
      shared.on_devices[&device] = std::move(weights);
  }
  return shared;
}

}  // namespace puna
