#pragma once

#include "models/model.h"

namespace puna {

// The function that the setting "activation" names, as transformers spells it.
Function activation_of(const Model& model, Function usual = Function::silu);

struct FfnOptions {
  Function default_activation = Function::silu;
  int width = 0;            // 0 for feed_forward_length
  std::string suffix = {};  // of the tensors' names, such as "_shexp"
};
// The gated FFN: SwiGLU, or GeGLU and so on by the activation. If the file has no ffn_gate, ffn_up
// is fused: the gate's rows, then the up rows.
Projection gated_ffn(const Layer& layer, Value x, const FfnOptions& options = {});
Projection plain_ffn(const Layer& layer, Value x, const FfnOptions& options = {});

// The MoE router (ffn_gate_inp). The model's expert_* settings and exp_probs_b override `usual`.
Routing route_experts(const Layer& layer, Value x, Route usual = {});
// Multiplies `x` by the matrix of each expert that the router chose for it.
Value routed_linear(Value x, const Routing& routing, std::vector<Weights> bank);
// The MoE block: the weighted sum of the chosen experts, each a gated FFN.
Value gated_experts(const Layer& layer, Value x, const Routing& routing,
                    Function default_activation = Function::silu);

}  // namespace puna
