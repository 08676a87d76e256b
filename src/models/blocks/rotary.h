#pragma once

#include "models/model.h"

namespace puna {

// Rotary position embeddings, with their angles worked out once for all layers. One that is left
// empty changes nothing.
struct Rotary {
  Value angles;
  Rope rope;

  Value operator()(Value heads) const {
    return angles.id == kNoValue ? heads : puna::rope(heads, angles, rope);
  }
};

struct RotaryOptions {
  RopeStyle style = RopeStyle::halves;
  int head_width = 0;  // 0 for the model's attention.key_length
  int width = 0;       // how many of its columns turn; 0 for what the settings say
  float usual_base = 10000;
  std::string suffix = {};              // of the settings' keys, such as "_swa"
  std::optional<float> magnitude = {};  // of the cosines and sines, in place of the scaling's own
  int position_offset = 0;
};
Rotary rotary(Model& model, const RotaryOptions& options = {});

// GGUF's llama and its kin reorder the rows of the query and key weights, so that neighbours turn.
inline RopeStyle llama_style(const Model& model) {
  return model.is_folder() ? RopeStyle::halves : RopeStyle::pairs;
}

// YaRN's 0.1 * weight * ln(factor) + 1.
double yarn_magnitude(double factor, double weight = 1);

}  // namespace puna
