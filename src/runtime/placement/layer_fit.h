#pragma once

#include <span>

#include "backends/devices/device_choice.h"

namespace puna {

// Of a layer on a GPU, in bytes.
struct LayerCost {
  uint64_t shared = 0;  // its cache included
  uint64_t experts = 0;
};

struct Assignment {
  static constexpr int kCpu = -1;

  // For each layer, and then for the output: its place among the chosen GPUs, or kCpu.
  std::vector<int> of_layers = {};
  int cpu_expert_layers = 0;

  uint64_t cost_of(int gpu, std::span<const LayerCost> costs) const;
};

// As much as fits each GPU's room, or exactly the layers that `choice` asks for. Experts are the
// first to stay on the CPU, and then the first layers. Several GPUs fill alike. None if not even
// that much fits.
std::optional<Assignment> fit_layers(std::span<const LayerCost> costs,
                                     std::span<const uint64_t> rooms, const DeviceChoice& choice);

}  // namespace puna
