#pragma once

#include "models/model.h"
#include "models/rotary.h"

// The parts that most models are made of.
namespace puna {

Value embed(Model& model);
Value rms_norm(Value x, const Parameter& gain);

struct AttentionOptions {
  bool qk_norm = false;
};
Projection attention(const Layer& layer, Value x, const Rotary& rotary,
                     AttentionOptions options = {});

Projection gated_ffn(const Layer& layer, Value x);
Value lm_head(Model& model, Value x);

}  // namespace puna
