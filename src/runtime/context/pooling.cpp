#include "runtime/context/pooling.h"

#include <algorithm>
#include <cmath>

#include "base/portable_math.h"

namespace puna {

void scale_to_unit_length(std::span<float> row) {
  const portable::FloatMode float_mode;
  double squares = 0;
  for (const double value : row) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : row) value = float(value / length);
}

std::span<const Pooling> poolings_of(const RecordedModel& model) {
  static constexpr Pooling kFirst = Pooling::cls;
  static constexpr Pooling kLast = Pooling::last;
  if (!model.recipe.refusal.empty()) fail("{}", model.recipe.refusal);
  if (!model.recipe.ranks()) return model.recipe.poolings;
  return {model.plan.entries.at(Role::main).is_bidirectional ? &kFirst : &kLast, 1};
}

bool pools_only_last(const RecordedModel& model) {
  return std::ranges::equal(poolings_of(model), std::array{Pooling::last});
}

Pooler::Pooler(const RecordedModel& model) {
  for (const Pooling kind : poolings_of(model))
    pools_.emplace_back(kind, std::vector<double>(model.plan.result_width()));
}

void Pooler::add(int position, std::span<const float> hidden_state) {
  const portable::FloatMode float_mode;
  for (auto& [kind, held] : pools_) {
    if (kind == Pooling::last || (rows_ == 0 && (kind == Pooling::cls || kind == Pooling::max))) {
      std::ranges::copy(hidden_state, held.begin());
    } else if (kind == Pooling::max) {
      for (size_t i = 0; i < held.size(); ++i) {
        if (hidden_state[i] > held[i] || std::isnan(hidden_state[i])) held[i] = hidden_state[i];
      }
    } else if (kind != Pooling::cls) {
      const double weight = kind == Pooling::weighted_mean ? position + 1 : 1;
      for (size_t i = 0; i < held.size(); ++i) held[i] += weight * hidden_state[i];
    }
  }
  ++rows_;
  position_weights_ += position + 1;
}

void Pooler::append_to(std::vector<float>& out) const {
  const portable::FloatMode float_mode;
  for (const auto& [kind, held] : pools_) {
    const double divisor = kind == Pooling::mean               ? rows_
                           : kind == Pooling::mean_sqrt_length ? std::sqrt(rows_)
                           : kind == Pooling::weighted_mean    ? position_weights_
                                                               : 1;
    for (const double value : held) out.push_back(float(value / std::max(divisor, 1.0)));
  }
}

std::vector<float> pool_text(Context& context, std::span<const std::span<const float>> rows,
                             std::span<const float> adapter_scales) {
  Pooler pooler(context.model());
  for (size_t i = 0; i < rows.size(); ++i) pooler.add(int(i), rows[i]);
  std::vector<float> pooled;
  pooler.append_to(pooled);
  const std::vector<float> scales = context.plan().adapter_scales(adapter_scales);
  return context.apply_head(std::move(pooled), std::array{std::span(scales)});
}

}  // namespace puna
