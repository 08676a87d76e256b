#include "backends/cpu/residence.h"

namespace puna::cpu {

const ExpertLinear* routed_bank(const Op& op) {
  return op.inputs.size() > 1 ? std::get_if<ExpertLinear>(&op.kind) : nullptr;
}

std::unordered_set<const Tensor*> routed_matrices(const Plan& plan) {
  std::unordered_set<const Tensor*> matrices;
  for (const auto& [role, entry] : plan.entries) {
    for (const Op& op : entry.ops) {
      const ExpertLinear* bank = routed_bank(op);
      if (bank == nullptr) continue;
      for (const Linear& expert : bank->experts) {
        matrices.insert(&expert.weights.matrix);
        if (expert.gate) matrices.insert(&expert.gate->matrix);
      }
    }
  }
  for (const auto& [repeat, first] : plan.repeated_matrices()) matrices.erase(repeat);
  return matrices;
}

std::unordered_set<const Tensor*> matrices_to_pack(const Plan& plan, uint64_t budget) {
  const auto repeats = plan.repeated_matrices();
  auto experts = routed_matrices(plan);
  std::unordered_set<const Tensor*> packed;
  uint64_t total = 0;
  uint64_t room = budget;
  for (const Weights* weights : plan.linear_weights()) {
    const Tensor* matrix = &weights->matrix;
    if (repeats.contains(matrix)) continue;
    total += matrix->size();
    if (experts.contains(matrix) || matrix->size() > room) continue;
    packed.insert(matrix);
    room -= matrix->size();
  }
  if (total <= budget) packed.merge(experts);
  return packed;
}

}  // namespace puna::cpu
