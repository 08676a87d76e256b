#include "runtime/placement/layer_fit.h"

#include <algorithm>
#include <numeric>

namespace puna {
namespace {

uint64_t cost_at(std::span<const LayerCost> costs, int layer, int cpu_expert_layers) {
  return costs[layer].shared + (layer < cpu_expert_layers ? 0 : costs[layer].experts);
}

// Ways to spread the layers from `first` on over the GPUs.
struct GpuLayers {
  std::span<const LayerCost> costs;
  std::span<const uint64_t> rooms;
  int first;
  int cpu_expert_layers;

  Assignment on_cpu() const {
    return {std::vector(costs.size(), Assignment::kCpu), cpu_expert_layers};
  }

  // Each GPU in turn takes layers up to this fraction of its room.
  std::optional<Assignment> filled_to(double fraction) const {
    Assignment result = on_cpu();
    int gpu = 0;
    uint64_t used = 0;
    for (int layer = first; layer < std::ssize(costs); ++layer) {
      const uint64_t cost = cost_at(costs, layer, cpu_expert_layers);
      for (; double(used + cost) > fraction * double(rooms[gpu]) || rooms[gpu] == 0; used = 0) {
        if (++gpu == std::ssize(rooms)) return std::nullopt;
      }
      used += cost;
      result.of_layers[layer] = gpu;
    }
    return result;
  }

  std::optional<Assignment> balanced() const {
    if (!filled_to(1)) return std::nullopt;
    double enough = 1;
    for (double step = 0.5; step > 1e-6; step /= 2) {
      if (filled_to(enough - step)) enough -= step;
    }
    return filled_to(enough);
  }

  std::optional<Assignment> shared_as(std::span<const double> shares) const {
    Assignment result = on_cpu();
    std::vector<double> ends(shares.size());
    std::partial_sum(shares.begin(), shares.end(), ends.begin());
    const int count = int(costs.size()) - first;
    for (int i = 0; i < count; ++i) {
      result.of_layers[first + i] =
          int(std::ranges::upper_bound(ends, ends.back() * (double(i) / count)) - ends.begin());
    }
    for (int gpu = 0; gpu < std::ssize(rooms); ++gpu) {
      if (result.cost_of(gpu, costs) > rooms[gpu]) return std::nullopt;
    }
    return result;
  }
};

}  // namespace

uint64_t Assignment::cost_of(int gpu, std::span<const LayerCost> costs) const {
  uint64_t bytes = 0;
  for (int layer = 0; layer < std::ssize(costs); ++layer) {
    if (of_layers[layer] == gpu) bytes += cost_at(costs, layer, cpu_expert_layers);
  }
  return bytes;
}

std::optional<Assignment> fit_layers(std::span<const LayerCost> costs,
                                     std::span<const uint64_t> rooms, const DeviceChoice& choice) {
  const auto count = int(costs.size());
  GpuLayers on_gpus{costs, rooms, count - std::min(count, choice.layers.value_or(count)),
                    std::min(choice.cpu_expert_layers, count - 1)};
  while (on_gpus.first < count) {
    auto result = choice.shares.empty() ? on_gpus.balanced() : on_gpus.shared_as(choice.shares);
    if (result || choice.layers) return result;
    ++(on_gpus.cpu_expert_layers < count - 1 ? on_gpus.cpu_expert_layers : on_gpus.first);
  }
  return std::nullopt;
}

}  // namespace puna
