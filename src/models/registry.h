#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "plan/plan.h"

namespace puna {

// Its plan refers to the checkpoint's weights, and has read none but norms and biases.
struct RecordedModel {
  std::string architecture;
  int layers = 0;
  int context_length = 0;  // that it was trained for
  Plan plan;
};

RecordedModel record_model(const Checkpoint& checkpoint);

}  // namespace puna
