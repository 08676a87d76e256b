#include "runtime/placement/local_backend.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/weights.h"
#include "backends/cuda/cuda.h"
#include "backends/reference/reference.h"
#include "runtime/placement/gpu_check.h"
#include "runtime/placement/placement.h"
#include "runtime/split/split_backend.h"

namespace puna {
namespace {

cpu::Packing packing(const ContextOptions& options, const Budget& budget) {
  if (options.weights == nullptr) return {budget.packed_weights};
  return {options.weights->is_whole ? UINT64_MAX : 0, options.weights->panels.get()};
}

}  // namespace

std::unique_ptr<Backend> make_local_backend(const Plan& plan, const ContextOptions& options,
                                            const Budget& budget, ThreadPool& pool) {
  const Placement* placement = budget.placement.get();
  const auto make_part = [&](int index, const Plan& own) {
    if (placement != nullptr && !placement->parts.empty() &&
        placement->parts[index].gpu != nullptr) {
      const Placement::Part& part = placement->parts[index];
      require_right_results(*part.gpu, pool);
      return cuda::make_backend(own, *part.gpu, pool, part.store);
    }
    const cpu::Kernels* kernels = cpu::choose_isa().kernels;
    return kernels == nullptr ? make_reference_backend(own, pool)
                              : cpu::make_backend(own, *kernels, pool, packing(options, budget));
  };
  return placement != nullptr && placement->cut ? split::make_backend(*placement->cut, make_part)
                                                : make_part(0, plan);
}

SharedWeights load_shared_weights(const Footprint& needs, const Budget& budget, ThreadPool& pool,
                                  const std::function<void(double)>& advance) {
  const Placement* placement = budget.placement.get();
  const bool has_gpus = placement != nullptr && !placement->parts.empty();
  SharedWeights shared{nullptr, budget.packed_weights,
                       budget.packed_weights == host_needs(needs, placement).weights,
                       has_gpus ? budget.placement : nullptr};
  const size_t parts = has_gpus ? placement->parts.size() : 1;
  for (size_t i = 0; i < parts; ++i) {
    const Plan& plan = has_gpus ? placement->plan_of(i) : *needs.plan;
    std::function<void(double)> advance_part;
    if (advance) advance_part = [&](double done) { advance((double(i) + done) / double(parts)); };
    if (has_gpus && placement->parts[i].gpu != nullptr) {
      require_right_results(*placement->parts[i].gpu, pool);
      placement->parts[i].store->load(plan, pool, advance_part);
    } else if (const cpu::Kernels* kernels = cpu::choose_isa().kernels) {
      shared.panels = std::make_shared<cpu::PackedWeights>(
          plan, *kernels, pool, cpu::Packing{shared.bytes, nullptr, advance_part});
    }
  }
  return shared;
}

}  // namespace puna
