#pragma once

#include "plan/plan.h"

namespace puna::split {

// A number for each op of each entry.
using OpNumbers = std::map<Role, std::vector<int>>;

// A plan's layers, in the order that a text meets them: an encoder's come before its decoder's, and
// layers that share their matrices count as one.
struct Layers {
  int count = 0;
  // Each op's layer. `count` stands for the output head, and for the entries that have no layers.
  OpNumbers of_ops = {};
  std::vector<uint64_t> weights = {};  // each layer's bytes, and then the output head's

  // For each op, the owner of its layer.
  OpNumbers owners(std::span<const int> of_layers) const;
};

// Finds the layers by their matrices' names. Between two layers' matrices, the boundary falls where
// the fewest columns are live.
Layers find_layers(const Plan& plan);

}  // namespace puna::split
