#pragma once

#include "models/model.h"

namespace puna {

// RoPE (rotary position embeddings), with the angles computed once for all layers. A
// default-constructed one changes nothing.
struct Rotary {
  Value angles;
  Rope rope;

  Value operator()(Value heads) const {
    return angles.id == kNoValue ? heads : puna::rope(heads, angles, rope);
  }
};

struct RotaryOptions {
  RopeStyle style = RopeStyle::halves;
  int head_width = 0;                   // 0 for the model's attention.key_length
  int width = 0;                        // the columns of a head that rotate; 0 reads the settings
  std::string suffix = {};              // of the settings' keys, such as "_swa"
  std::optional<float> magnitude = {};  // overrides the scaling's factor on cos and sin
  int position_offset = 0;
};
// Reads the model's RoPE settings, with any linear, Llama 3, YaRN or LongRoPE scaling.
Rotary rotary(Model& model, const RotaryOptions& options = {});

// For Llama and its kin, GGUF permutes the query and key rows so that RoPE rotates adjacent pairs.
inline RopeStyle llama_style(const Model& model) {
  return model.is_folder() ? RopeStyle::halves : RopeStyle::pairs;
}

// YaRN's 0.1 * weight * ln(factor) + 1.
double yarn_magnitude(double factor, double weight = 1);

}  // namespace puna
