#pragma once

#include "models/model.h"

namespace puna {

// RMSNorm and LayerNorm. With a `group`, each run of that many columns is normalised alone, as in
// QK-norm. The gain then covers one group or the whole row, whichever the file has.
Value rms_norm(Value x, const Parameter& gain, int group = 0);
Value layer_norm(Value x, const Parameter& gain, int group = 0);

float rms_epsilon(const Model& model);
float layer_norm_epsilon(const Model& model);

}  // namespace puna
