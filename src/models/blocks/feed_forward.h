#pragma once

#include "models/model.h"

namespace puna {

// What the setting "activation" names, in transformers' words.
Function activation_of(const Model& model, Function usual = Function::silu);

struct FfnOptions {
  Function usual_activation = Function::silu;
  int width = 0;            // 0 for feed_forward_length
  std::string suffix = {};  // of the tensors' names, such as "_shexp"
};
// Without ffn_gate, ffn_up holds the gate's rows and then its own.
Projection gated_ffn(const Layer& layer, Value x, const FfnOptions& options = {});
Projection plain_ffn(const Layer& layer, Value x, const FfnOptions& options = {});

// The router ffn_gate_inp. The model's expert_ settings and exp_probs_b apply over `usual`.
Routing route_experts(const Layer& layer, Value x, Route usual = {});
// The weighted sum of the chosen gated experts.
Value gated_experts(const Layer& layer, Value x, const Routing& routing,
                    Function usual_activation = Function::silu);

}  // namespace puna
