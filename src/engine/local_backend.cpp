#include "engine/local_backend.h"

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"

namespace puna {
namespace {

cpu::Packing packing(const ContextOptions& options, const Budget& budget) {
  if (options.weights == nullptr) return {budget.packed_weights};
  return {options.weights->is_whole ? UINT64_MAX : 0, options.weights->panels.get()};
}

}  // namespace

std::unique_ptr<Backend> make_local_backend(const Plan& plan, const ContextOptions& options,
                                            const Budget& budget, ThreadPool& pool) {
  const cpu::Isa isa = cpu::choose_isa();
  return isa.kernels == nullptr
             ? make_reference_backend(plan, pool)
             : cpu::make_backend(plan, *isa.kernels, pool, packing(options, budget));
}

}  // namespace puna
