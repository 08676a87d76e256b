#include "models/blocks/norms.h"

namespace puna {
namespace {

Value learned_norm(Value x, const Parameter& gain, Norm::Kind kind, int group, float epsilon) {
  const Tensor* stored = gain.peek();
  const bool is_shared = group > 0 && (stored == nullptr || stored->weights() != x.width());
  const int size = is_shared ? group : x.width();
  const bool has_rows = stored != nullptr && !is_shared && group > 0 && stored->shape.size() > 1 &&
                        stored->columns() == group;
  return norm(
      x, {kind, group, epsilon, gain.values(has_rows ? Shape{size / group, group} : Shape{size}),
          gain.bias(size)});
}

}  // namespace

float rms_epsilon(const Model& model) { return model.positive("attention.layer_norm_rms_epsilon"); }

float layer_norm_epsilon(const Model& model) {
  return model.positive("attention.layer_norm_epsilon");
}

Value rms_norm(Value x, const Parameter& gain, int group) {
  return learned_norm(x, gain, Norm::Kind::rms, group, rms_epsilon(gain.model()));
}

Value layer_norm(Value x, const Parameter& gain, int group) {
  return learned_norm(x, gain, Norm::Kind::layer, group, layer_norm_epsilon(gain.model()));
}

}  // namespace puna
