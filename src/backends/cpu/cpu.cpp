#include "backends/cpu/cpu.h"

#include <algorithm>

#include "backends/cpu/attention.h"
#include "backends/cpu/linear.h"
#include "plan/arithmetic.h"

namespace puna::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Plan& plan, const Kernels& kernels, ThreadPool& pool, uint64_t weight_budget)
      : plan_(plan),
        kernels_(kernels),
        pool_(pool),
        arena_(plan),
        linear_(plan, kernels, pool, weight_budget),
        attention_(plan, kernels, pool) {}

  bool run(const Step& step, std::span<float> result) override {
    const portable::FloatMode float_mode;
    step_ = &step;
    arena_.begin(step, result);
    attention_.pages().begin(step);
    for (std::span<const Op> rest = plan_.ops; !rest.empty(); rest = rest.subspan(ops_.size())) {
      if (step.is_cancelled()) return false;
      ops_ = rest.first(LinearRunner::joint_ops(rest));
      std::visit([this](const auto& kind) { execute(kind); }, ops_[0].kind);
    }
    return true;
  }

  void copy_page(PageId from, PageId to) override { attention_.pages().copy(from, to); }

 private:
  Matrix input(int index) const { return arena_[ops_[0].inputs[index]]; }
  Matrix output() const { return arena_[ops_[0].output]; }

  // Calls body(row, that row of the output). A single row stays on this thread, with no barrier.
  template <class Body>
  void for_each_row(const Body& body) {
    const Matrix out = output();
    pool_.run(out.rows, [&](int row, int /*thread*/) { body(row, out.row(row)); });
  }

  void execute(const Gather& op) {
    for_each_row([&](int row, float* out) {
      op.table.format->decode(op.table.row(step_->tokens[row]), {out, size_t(op.table.columns())});
    });
  }

  void execute(const SelectOutputs& /*op*/) {
    const Matrix x = input(0);
    for_each_row(
        [&](int row, float* out) { std::copy_n(x.row(step_->outputs[row]), x.width, out); });
  }

  void execute(const RmsNorm& op) {
    const Matrix x = input(0);
    for_each_row([&](int row, float* out) { kernels_.rms_norm(op, x.row(row), x.width, out); });
  }

  void execute(const Linear& /*op*/) { linear_.run(ops_, arena_); }

  void execute(const RopeAngles& op) {
    for_each_row([&](int row, float* out) {
      arithmetic::rope_angles(step_->positions[row], op.frequencies, out);
    });
  }

  void execute(const Rope& op) {
    const Matrix x = input(0);
    const Matrix angles = input(1);
    for_each_row([&](int row, float* out) {
      kernels_.rope(op, x.row(row), x.width, {angles.row(row), size_t(angles.width)}, out);
    });
  }

  void execute(const CacheWrite& op) { attention_.write(*step_, op, input(0), input(1)); }
  void execute(const Attend& op) { attention_.attend(*step_, op, input(0), output()); }

  const Plan& plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Arena arena_;
  LinearRunner linear_;
  AttentionRunner attention_;
  // What is running: one op, or linear ops that share their input.
  const Step* step_ = nullptr;
  std::span<const Op> ops_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                      uint64_t weight_budget) {
  return std::make_unique<CpuBackend>(plan, kernels, pool, weight_budget);
}

}  // namespace puna::cpu
