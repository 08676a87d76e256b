#include "plan/plan.h"

#include <cmath>

#include "base/error.h"

namespace puna {

int Plan::result_width(Role role) const {
  const ValueId result = entries.at(role).result;
  return result == kNoValue ? 0 : values[result].width;
}

std::vector<const Weights*> Plan::linear_weights() const {
  std::vector<const Weights*> all;
  const auto add = [&](const Linear& linear) {
    all.push_back(&linear.weights);
    if (linear.gate) all.push_back(&*linear.gate);
  };
  // Experts come last, since they are the least used when memory is short.
  for (const bool experts : {false, true}) {
    for (const auto& [role, entry] : entries) {
      for (const Op& op : entry.ops) {
        if (const auto* linear = std::get_if<Linear>(&op.kind); linear != nullptr && !experts) {
          add(*linear);
        }
        if (const auto* bank = std::get_if<ExpertLinear>(&op.kind); bank != nullptr && experts) {
          for (const Linear& expert : bank->experts) add(expert);
        }
      }
    }
  }
  return all;
}

std::vector<float> Plan::adapter_scales(std::span<const float> chosen) const {
  if (!chosen.empty() && chosen.size() != adapters.size()) {
    fail("there are {} scales for {} adapters", chosen.size(), adapters.size());
  }
  std::vector<float> scales;
  for (const AttachedAdapter& adapter : adapters) {
    scales.push_back(chosen.empty() ? adapter.scale : chosen[scales.size()]);
    if (!std::isfinite(scales.back())) fail("the scale of {} is not finite", adapter.path);
  }
  return scales;
}

std::map<const Tensor*, const Tensor*> Plan::repeated_matrices() const {
  std::map<std::tuple<const uint8_t*, Shape, float>, const Tensor*> firsts;
  std::map<const Tensor*, const Tensor*> repeats;
  for (const Weights* weights : linear_weights()) {
    const Tensor& matrix = weights->matrix;
    if (matrix.make_rows) continue;
    const auto [first, is_new] =
        firsts.try_emplace({matrix.bytes.data(), matrix.shape, matrix.factor}, &matrix);
    if (!is_new && first->second->name == matrix.name) repeats[&matrix] = first->second;
  }
  return repeats;
}

bool changes_slot(const OpKind& kind) {
  return std::holds_alternative<CausalConv>(kind) || std::holds_alternative<Scan>(kind);
}

bool is_row_local(const OpKind& kind) {
  return !std::holds_alternative<SelectOutputs>(kind) &&
         !std::holds_alternative<CacheWrite>(kind) && !std::holds_alternative<Attend>(kind) &&
         !std::holds_alternative<IndexTopK>(kind) && !changes_slot(kind);
}

}  // namespace puna
