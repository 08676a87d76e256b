#pragma once

#include <span>

#include "backends/devices/device_choice.h"

namespace puna {

// The bytes that a layer takes on a GPU.
struct LayerCost {
  uint64_t shared = 0;  // all but the routed experts, with its KV cache
  uint64_t experts = 0;
};

struct Assignment {
  static constexpr int kCpu = -1;

  // For each layer, and then for the output head: the index of its GPU, or kCpu.
  std::vector<int> of_layers = {};
  int cpu_expert_layers = 0;

  uint64_t cost_of(int gpu, std::span<const LayerCost> costs) const;
};

// Gives the GPUs as many layers as fit `rooms`, or exactly those that `choice` asks for; nothing if
// those do not fit. Experts are the first to stay on the CPU, and then the first layers. Several
// GPUs are filled to the same share of their room.
std::optional<Assignment> fit_layers(std::span<const LayerCost> costs,
                                     std::span<const uint64_t> rooms, const DeviceChoice& choice);

}  // namespace puna
