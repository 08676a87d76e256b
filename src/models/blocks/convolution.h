#pragma once

#include "models/model.h"

namespace puna {

// A depthwise causal convolution, and its bias if it has one.
Value depthwise_conv(Value x, const Parameter& kernel, int taps, int dilation = 1);

}  // namespace puna
