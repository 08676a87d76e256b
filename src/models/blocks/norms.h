#pragma once

#include "models/model.h"

namespace puna {

// With a `group`, each run of that many columns is normalised alone. The gain then covers one group
// or the whole row, as the file has it.
Value rms_norm(Value x, const Parameter& gain, int group = 0);
Value layer_norm(Value x, const Parameter& gain, int group = 0);

float rms_epsilon(const Model& model);
float layer_norm_epsilon(const Model& model);

}  // namespace puna
