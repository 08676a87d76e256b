#include "models/blocks/hybrid.h"

#include "base/portable_math.h"
#include "models/blocks/attention.h"

namespace puna {

Value depthwise_conv(Value x, const Parameter& kernel, int taps, int dilation) {
  const std::vector<float> stored = kernel.values({x.width(), taps});
  std::vector<std::vector<float>> by_tap(taps);
  for (size_t i = 0; i < stored.size(); ++i) by_tap[i % taps].push_back(stored[i]);
  const Value mixed = causal_conv(x, std::move(by_tap), dilation);
  std::vector<float> bias = kernel.bias(x.width());
  return bias.empty() ? mixed : mixed + std::move(bias);
}

std::vector<float> decay_rates(const Layer& layer, int heads) {
  std::vector<float> rates = layer["ssm_a"].vector(heads);
  if (layer.model.is_folder()) {
    for (float& rate : rates) rate = float(-portable::exp(rate));
  }
  return rates;
}

Metadata::Integers key_heads_without(Model& model, std::string_view tensor) {
  Metadata::Integers counts;
  for (const Layer& layer : model.layers()) {
    counts.push_back(layer[tensor].exists() ? 0 : heads_of(layer).cache.heads);
  }
  return counts;
}

}  // namespace puna
