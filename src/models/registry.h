#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "models/model.h"

namespace puna {

// Its plan refers to the checkpoint's weights, and has read none but norms and biases.
struct RecordedModel {
  std::string architecture;
  int layers = 0;
  int context_length = 0;  // that it was trained for
  int position_limit = 0;  // that no context can pass; 0 for none
  Plan plan;
};

RecordedModel record_model(const Checkpoint& checkpoint, Purpose purpose = Purpose::generation);

}  // namespace puna
