#include <algorithm>

#include "backends/cpu/cpu.h"
#include "backends/cpu/weights.h"
#include "backends/reference/reference.h"
#include "base/clock.h"
#include "base/os/resources.h"

namespace puna::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(std::optional<Isa> isa) : isa_(isa) {}

  Kind kind() const override { return Kind::cpu; }
  std::string name() const override { return "cpu"; }
  std::string description() const override { return std::string(isa().name); }
  uint64_t usable_memory() const override { return puna::usable_memory(); }

  // A packed matrix counts as its size in the file.
  uint64_t bank_bytes(const Bank& bank) const override {
    uint64_t bytes = 0;
    for (const Weights* weights : bank) bytes += weights->matrix.size();
    return bytes;
  }

  uint64_t weight_bytes(const Plan& plan) const override {
    uint64_t bytes = bank_bytes(plan.linear_weights());
    for (const auto& [repeat, first] : plan.repeated_matrices()) bytes -= repeat->size();
    return bytes;
  }

  // The adapters' matrices, in whole panels, and for each token its row of the arena and a copy of
  // the widest input to a matrix.
  uint64_t working_bytes(const Plan& plan, int step_tokens, int /*context_size*/) const override {
    uint64_t adapters = 0;
    uint64_t widest_input = 0;
    for (const Weights* weights : plan.linear_weights()) {
      widest_input = std::max<uint64_t>(widest_input, weights->matrix.columns());
      for (const LowRank& term : weights->terms) {
        for (const Tensor* matrix : {&term.up, &term.down}) {
          adapters += round_up(matrix->rows(), kPanelRows) * matrix->row_bytes();
        }
      }
    }
    for (const Op* op : plan.main_ops()) {
      if (const auto* moe = std::get_if<ExpertLinear>(&op->kind)) {
        const uint64_t columns = moe->experts[0].weights.matrix.columns();
        widest_input = std::max(widest_input, moe->slots * columns);
      }
    }
    return adapters + step_tokens * (plan.arena_stride + widest_input) * sizeof(float);
  }

  std::shared_ptr<DeviceWeights> load_weights(const Plan& plan, ThreadPool& pool,
                                              const LoadOptions& options) const override {
    const Kernels* kernels = isa().kernels;
    if (kernels == nullptr) return nullptr;
    return std::make_shared<PackedWeights>(plan, *kernels, pool, options);
  }

  std::unique_ptr<Backend> make_backend(const Plan& plan, ThreadPool& pool,
                                        const LoadOptions& options) const override {
    const Kernels* kernels = isa().kernels;
    return kernels == nullptr ? make_reference_backend(plan, pool)
                              : cpu::make_backend(plan, *kernels, pool, options);
  }

  BandwidthProbe bandwidth_probe(ThreadPool& pool, uint64_t host_bytes) const override {
    const Kernels* kernels = isa().kernels;
    if (kernels == nullptr) return {};
    constexpr size_t kPiece = size_t{4} << 20;
    const auto pieces = int(std::clamp<uint64_t>(host_bytes, kPiece, 1'000'000'000) / kPiece);
    const auto memory = std::make_shared<Mapping>(Mapping::allocate(pieces * kPiece));
    pool.run(pieces,
             [&](int i, int /*thread*/) { std::fill_n(memory->data() + i * kPiece, kPiece, 1); });
    return [kernels, pieces, memory, &pool] {
      double best = 0;
      for (const auto read : kernels->memory_readers) {
        const Clock::time_point start = Clock::now();
        pool.run(pieces, [&](int i, int /*thread*/) { read(memory->data() + i * kPiece, kPiece); });
        best = std::max(best, double(memory->size()) / seconds_since(start));
      }
      return best;
    };
  }

 private:
  Isa isa() const { return isa_ ? *isa_ : choose_isa(); }

  std::optional<Isa> isa_;
};

}  // namespace

std::unique_ptr<Device> make_device(std::optional<Isa> isa) {
  return std::make_unique<CpuDevice>(isa);
}

}  // namespace puna::cpu
