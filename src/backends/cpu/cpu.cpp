#include "backends/cpu/cpu.h"

#include <algorithm>

#include "backends/cpu/attention.h"
#include "backends/cpu/jobs.h"
#include "base/numbers.h"
#include "base/portable_math.h"
#include "plan/host_ops.h"

namespace puna::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Plan& plan, const Kernels& kernels, ThreadPool& pool, const LoadOptions& options)
      : plan_(plan),
        kernels_(kernels),
        pool_(pool),
        arena_(plan),
        pages_(plan),
        linear_(plan, kernels, pool, options),
        attention_(plan, kernels, pool, pages_) {
    for (const auto& [role, entry] : plan.entries) jobs_[role] = jobs_of(plan, entry.ops, linear_);
  }

  bool run(const Step& step, std::span<float> result) override {
    const portable::FloatMode float_mode;
    step_ = &step;
    arena_.begin(step, result);
    pages_.begin(step);
    for (const CpuJob& job : jobs_.at(step.role)) {
      if (step.is_cancelled()) return false;
      job_ = job.ops;
      linears_ = job.linears;
      linear_.expect(job.next_panels);
      arena_.save_inputs(job_[0]);
      in_.clear();
      for (const Op& op : job_) {
        for (const ValueId input : op.inputs) in_.push_back(arena_[input]);
      }
      out_ = job_[0].output == kNoValue ? Matrix() : arena_[job_[0].output];
      std::visit([this](const auto& kind) { execute(kind); }, job_[0].kind);
    }
    return true;
  }

  PageMemory& pages() override { return pages_; }

  void convert_page(int stream, std::span<uint8_t> page, Layout to) const override {
    std::vector<uint8_t> copy;
    const auto take = [&](size_t at, size_t size) {
      copy.assign(&page[at], &page[at] + size);
      std::fill_n(&page[at], size, 0);
      return &page[at];
    };
    for (const CacheShape& shape : plan_.caches) {
      for (int head = 0; shape.stream == stream && head < shape.heads; ++head) {
        uint8_t* out =
            take(shape.page_offset + head * shape.head_page_bytes(), shape.head_page_bytes());
        kernels_.convert_cells(shape, copy.data(), out, to);
      }
    }
    if (stream != plan_.state_stream) return;
    for (const Op& op : plan_.entries.at(Role::replay).ops) {
      const auto* scan = std::get_if<Scan>(&op.kind);
      for (int head = 0; scan != nullptr && head < scan->heads; ++head) {
        const size_t size = scan->head_state_floats();
        uint8_t* out = take((scan->state_at + head * size) * sizeof(float), size * sizeof(float));
        kernels_.convert_scan(*scan, reinterpret_cast<const float*>(copy.data()),
                              reinterpret_cast<float*>(out), to);
      }
    }
  }

 private:
  struct RowTask {
    const OpKind& kind;
    int row;
    std::span<const Matrix> inputs;
    std::span<float> out;

    Kernels::Row in(size_t index) const { return inputs[index][row]; }
  };

  void make_row(const Gather& op, const RowTask& task) {
    make_host_row(task.kind, *step_, {}, task.row, task.out);
    // Reading a row maps its neighbours too, so a table that is also packed would be resident
    // twice. The first read after a release is slow, so decoding releases seldom.
    const bool is_due = task.row % 4 == 3 || step_->tokens[task.row].position % 16 == 0;
    if (is_due && linear_.weights().has_host_copy_of(op.table)) {
      release_file_pages(op.table.bytes);
    }
  }
  void make_row(const Norm& op, const RowTask& task) {
    kernels_.norm(op, task.in(0), task.out.data());
  }
  void make_row(const GroupSum& op, const RowTask& task) {
    kernels_.group_sum(op, task.in(0), task.out.data());
  }
  void make_row(const Combine& /*op*/, const RowTask& task) {
    kernels_.combine(task.in(0), task.in(1), task.out.data());
  }
  void make_row(const Rope& op, const RowTask& task) {
    kernels_.rope(op, task.in(0), task.in(1), task.out.data());
  }

  void make_row(const Map& op, const RowTask& task) {
    const Kernels::Row b = op.constant.empty() ? task.in(task.inputs.size() - 1) : op.constant;
    kernels_.map(op.function, task.in(0), b, task.out.data());
  }

  // The host ops. No op with a job of its own gets here.
  void make_row(const auto& /*op*/, const RowTask& task) {
    make_host_row(task.kind, *step_, task.inputs, task.row, task.out);
  }

  // A single row stays on this thread, with no barrier.
  template <class LightOp>
  void execute(const LightOp& /*first*/) {
    const auto run_row = [this](int row) {
      std::span<const Matrix> inputs = in_;
      for (const Op& op : job_) {
        const RowTask task{op.kind, row, inputs.first(op.inputs.size()), arena_[op.output][row]};
        std::visit([&](const auto& kind) { this->make_row(kind, task); }, op.kind);
        inputs = inputs.subspan(op.inputs.size());
      }
    };
    if (!linears_.empty()) return linear_.run(linears_, arena_, *step_, run_row);
    pool_.run(out_.rows, [&](int row, int /*thread*/) { run_row(row); });
  }

  void execute(const Linear& /*first*/) { linear_.run(job_, arena_, *step_, nullptr); }
  void execute(const ExpertLinear& /*op*/) { linear_.run_experts(job_[0], arena_, *step_); }
  void execute(const CacheWrite& op) {
    if (job_.size() == 1) return attention_.write(*step_, op, in_[0], in_[1]);
    attention_.attend(*step_, std::get<Attend>(job_[1].kind), in_[2],
                      in_.size() > 3 ? in_[3] : Matrix(), arena_[job_[1].output], in_[0], in_[1]);
  }
  void execute(const IndexTopK& op) { attention_.index(*step_, op, in_[0], in_[1], out_); }
  void execute(const Attend& op) {
    attention_.attend(*step_, op, in_[0], in_.size() > 1 ? in_[1] : Matrix(), out_, {}, {});
  }

  // Calls body(sequence, part) for each part of each sequence.
  template <class Body>
  void for_each_part(int parts, const Body& body) {
    pool_.run(int(step_->sequences.size()) * parts, [&](int item, int /*thread*/) {
      body(step_->sequences[item / parts], item % parts);
    });
  }

  void execute(const CausalConv& op) {
    constexpr int kPartColumns = 512;
    for_each_part(divide_up(out_.width, kPartColumns), [&](const SequenceRows& sequence, int part) {
      const int first = part * kPartColumns;
      const int columns = std::min(kPartColumns, out_.width - first);
      const Matrix history{pages_.state(sequence) + op.state_at + first, op.history(), columns,
                           size_t(out_.width)};
      kernels_.convolve(op, first, history,
                        in_[0].part(sequence.first_row, sequence.rows, first, columns),
                        out_.part(sequence.first_row, sequence.rows, first, columns));
    });
  }

  void execute(const Scan& op) {
    for_each_part(op.heads, [&](const SequenceRows& sequence, int head) {
      const auto share = [&](const Matrix& all, int index, int count) {
        return all.part(sequence.first_row, sequence.rows, index * (all.width / count),
                        all.width / count);
      };
      kernels_.scan(
          {share(in_[0], op.key_head(head), op.key_heads),
           share(in_[1], op.key_head(head), op.key_heads), share(in_[2], head, op.heads),
           share(in_[3], head, op.heads), in_.size() > 4 ? share(in_[4], head, op.heads) : Matrix(),
           share(out_, head, op.heads),
           pages_.state(sequence) + op.state_at + head * op.head_state_floats(), op.reads_first});
    });
  }

  const Plan& plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Arena arena_;
  PageStore pages_;
  LinearRunner linear_;
  AttentionRunner attention_;
  std::map<Role, std::vector<CpuJob>> jobs_;
  // The job that is running: its ops, all their inputs, and the output of the first.
  const Step* step_ = nullptr;
  std::span<const Op> job_;
  std::span<const Op> linears_;
  std::vector<Matrix> in_;
  Matrix out_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                      const LoadOptions& options) {
  return std::make_unique<CpuBackend>(plan, kernels, pool, options);
}

}  // namespace puna::cpu
