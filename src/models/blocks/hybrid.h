#pragma once

#include "models/model.h"

// What hybrid models share, which mix attention layers with SSM, DeltaNet or convolution layers.
namespace puna {

// A depthwise causal convolution, plus its bias if it has one.
Value depthwise_conv(Value x, const Parameter& kernel, int taps, int dilation = 1);
// The SSM's negative decay rates (ssm_a). A folder stores log(-rate), as A_log.
std::vector<float> decay_rates(const Layer& layer, int heads);

// Each layer's KV head count, as a GGUF lists them: 0 for a layer that has `tensor`.
Metadata::Integers key_heads_without(Model& model, std::string_view tensor);

}  // namespace puna
