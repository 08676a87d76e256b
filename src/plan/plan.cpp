#include "plan/plan.h"

namespace puna {

std::vector<const Weights*> Plan::linear_weights() const {
  std::vector<const Weights*> all;
  for (const Op& op : ops) {
    if (const auto* linear = std::get_if<Linear>(&op.kind)) {
      all.push_back(&linear->weights);
      if (linear->gate) all.push_back(&*linear->gate);
    }
  }
  return all;
}

}  // namespace puna
