#pragma once

#include "split/layers.h"

namespace puna::split {

struct PlacedOp {
  const Op* op = nullptr;
  int part = 0;
};

// Which part does what, in order, by the rules of `cut_plan`. It leaves out the HostInput ops.
struct Schedule {
  std::map<Role, std::vector<PlacedOp>> entries;
  std::map<int, int> sources;  // for each cache, a part that has all of its cells
};

Schedule make_schedule(const Plan& plan, const OpNumbers& owners);

}  // namespace puna::split
