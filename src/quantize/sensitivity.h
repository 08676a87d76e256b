#pragma once

#include "quantize/calibration.h"

namespace puna {

// What one type for one tensor would add to the model's KL divergence.
struct TypeCost {
  const Format* format;
  double divergence;
};
// The cost of each type that one tensor may get.
struct Sensitivity {
  Choice* choice;
  std::vector<TypeCost> costs;
};

using InputsOf = std::function<std::shared_ptr<const InputSums>(const Choice&)>;

// Measures each choice that is not fixed. It rounds the tensors of each role and depth in turn, and
// measures the change in the model's output.
std::vector<Sensitivity> measure_sensitivities(Choices& choices, const Calibration& calibration,
                                               const InputsOf& inputs_of, const Progress& progress);

}  // namespace puna
