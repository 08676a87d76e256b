#include "models/blocks/hybrid.h"

#include "base/portable_math.h"
#include "models/blocks/attention.h"

namespace puna {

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
