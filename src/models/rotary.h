#pragma once

#include "models/model.h"

namespace puna {

// Rotary position embeddings, with their angles worked out once for all layers.
struct Rotary {
  Value angles;
  Rope rope;

  Value operator()(Value heads) const { return puna::rope(heads, angles, rope); }
};

Rotary rotary(Model& model, RopeStyle style);

}  // namespace puna
