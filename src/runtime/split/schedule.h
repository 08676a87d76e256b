#pragma once

#include <algorithm>

#include "runtime/split/layers.h"

namespace puna::split {

// The HostInput by which a run reads one value from TokenInput::carried.
struct CarriedColumns {
  int first = 0;

  void operator()(const TokenInput& token, std::span<float> out) const {
    std::copy_n(token.carried + first, out.size(), out.begin());
  }
};

struct PlacedOp {
  const Op* op = nullptr;
  int part = 0;
};

// Which part does what, in order, by the rules of `cut_plan`. It leaves out the HostInput ops that
// any run can repeat.
struct Schedule {
  std::map<Role, std::vector<PlacedOp>> entries;
  std::map<int, int> sources;  // for each cache, a part that has all of its cells
};

Schedule make_schedule(const Plan& plan, const OpNumbers& owners);

}  // namespace puna::split
