#include "models/blocks/convolution.h"

namespace puna {

Value depthwise_conv(Value x, const Parameter& kernel, int taps, int dilation) {
  const std::vector<float> stored = kernel.values({x.width(), taps});
  std::vector<std::vector<float>> by_tap(taps);
  for (size_t i = 0; i < stored.size(); ++i) by_tap[i % taps].push_back(stored[i]);
  const Value mixed = causal_conv(x, std::move(by_tap), dilation);
  std::vector<float> bias = kernel.bias(x.width());
  return bias.empty() ? mixed : mixed + std::move(bias);
}

}  // namespace puna
