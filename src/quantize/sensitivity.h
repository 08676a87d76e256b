#pragma once

#include "quantize/calibration.h"

namespace puna {

// What one type for one tensor would add to the model's KL divergence.
struct Rung {
  const Format* format;
  double divergence;
};
struct Ladder {
  Choice* choice;
  std::vector<Rung> rungs;
};

using InputsOf = std::function<std::shared_ptr<const InputSums>(const Choice&)>;

// For each choice that is free. It rounds each kind of tensor at each depth in turn, and measures
// what that does to the model's output.
std::vector<Ladder> measure_ladders(Choices& choices, const Calibration& calibration,
                                    const InputsOf& inputs_of, const Progress& progress);

}  // namespace puna
