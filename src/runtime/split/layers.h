#pragma once

#include "plan/plan.h"

namespace puna::split {

// A number for each op of each entry.
using OpNumbers = std::map<Role, std::vector<int>>;

// A plan's layers, in the order that a text meets them: an encoder's come before its decoder's, and
// layers that share their matrices count as one.
struct Layers {
  int count = 0;
  // `count` stands for all that follows the layers: the output head, and the entries after main.
  OpNumbers of_ops = {};
  std::vector<uint64_t> weights = {};  // in bytes, from 0 to `count`

  // For each op, the owner of its layer.
  OpNumbers owners(std::span<const int> of_layers) const;
};

// By the names of the matrices. A layer ends where the least is alive before the next one's first.
Layers find_layers(const Plan& plan);

}  // namespace puna::split
