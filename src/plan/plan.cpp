#include "plan/plan.h"

#include <fmt/format.h>

#include <cmath>

#include "base/error.h"

namespace puna {

std::span<const Linear> linears_of(const Op& op) {
  if (const auto* moe = std::get_if<ExpertLinear>(&op.kind)) return moe->experts;
  const auto* linear = std::get_if<Linear>(&op.kind);
  return {linear, linear != nullptr ? 1U : 0U};
}

bool is_routed(const Op& op) {
  return std::holds_alternative<ExpertLinear>(op.kind) && op.inputs.size() > 1;
}

std::vector<Bank> banks_of(const Op& op) {
  const std::span<const Linear> linears = linears_of(op);
  std::vector<Bank> banks(linears.empty() ? 0 : linears[0].gate ? 2 : 1);
  for (const Linear& linear : linears) {
    banks[0].push_back(&linear.weights);
    if (linear.gate) banks.at(1).push_back(&*linear.gate);
  }
  return banks;
}

std::string identity_of(const Tensor& matrix) {
  const auto& [rows, columns, is_transposed] = matrix.origin;
  return fmt::format("{} {} {} {} {} {} {} {} {} {} ", matrix.name, fmt::ptr(matrix.bytes.data()),
                     matrix.format->id, format_shape(matrix.shape), matrix.factor, rows.first,
                     rows.step, columns.first, columns.step, is_transposed);
}

bool Plan::rounds_input_of(const Tensor& matrix) const {
  return rounds_to_bfloat && matrix.format == &kBF16 &&
         matrix.rows() != entries.at(Role::main).vocabulary;
}

int Plan::result_width(Role role) const {
  const ValueId result = entries.at(role).result;
  return result == kNoValue ? 0 : values[result].width;
}

std::vector<const Op*> Plan::main_ops() const {
  std::vector<const Op*> ops;
  for (const auto& [role, entry] : entries) {
    if (named_role(role) != Role::main) continue;
    for (const Op& op : entry.ops) ops.push_back(&op);
  }
  return ops;
}

std::vector<const Weights*> Plan::linear_weights() const {
  std::vector<const Weights*> all;
  // Experts come last, since they are the least used when memory is short.
  for (const bool experts : {false, true}) {
    for (const auto& [role, entry] : entries) {
      for (const Op& op : entry.ops) {
        if (std::holds_alternative<ExpertLinear>(op.kind) != experts) continue;
        for (const Linear& linear : linears_of(op)) {
          all.push_back(&linear.weights);
          if (linear.gate) all.push_back(&*linear.gate);
        }
      }
    }
  }
  return all;
}

std::unordered_set<const Tensor*> Plan::routed_matrices() const {
  std::unordered_set<const Tensor*> matrices;
  for (const auto& [role, entry] : entries) {
    for (const Op& op : entry.ops) {
      if (!is_routed(op)) continue;
      for (const Bank& bank : banks_of(op)) {
        for (const Weights* weights : bank) matrices.insert(&weights->matrix);
      }
    }
  }
  for (const auto& [repeat, first] : repeated_matrices()) matrices.erase(repeat);
  return matrices;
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

bool changes_state(const OpKind& kind) {
  return std::holds_alternative<CausalConv>(kind) || std::holds_alternative<Scan>(kind);
}

bool is_row_local(const OpKind& kind) {
  return !std::holds_alternative<SelectOutputs>(kind) &&
         !std::holds_alternative<CacheWrite>(kind) && !std::holds_alternative<Attend>(kind) &&
         !std::holds_alternative<IndexTopK>(kind) && !changes_state(kind);
}

}  // namespace puna
