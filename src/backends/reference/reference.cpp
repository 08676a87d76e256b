#include "backends/reference/reference.h"

#include <algorithm>

#include "backends/reference/scalar.h"
#include "plan/arithmetic.h"
#include "plan/host_memory.h"

namespace puna {
namespace {

using reference::Row;

Row row_of(const Matrix& matrix, int row) { return {matrix.row(row), size_t(matrix.width)}; }

// A linear op's input, in both of the forms that weights may ask for.
struct LinearInput {
  Matrix floats;
  std::vector<reference::QuantizedRow> quantized;
};

// Column `index` of `x` times the transposed weights.
std::vector<float> output_column(const Weights& weights, int index, const LinearInput& x) {
  const Format& format = *weights.matrix.format;
  const uint8_t* bytes = weights.matrix.row(index);
  std::vector<float> column(x.floats.rows);
  if (format.is_integer()) {
    std::vector<Block> blocks(x.floats.width / format.block_weights);
    for (size_t i = 0; i < blocks.size(); ++i)
      format.unpack(bytes + i * format.block_bytes, blocks[i]);
    for (size_t i = 0; i < column.size(); ++i) {
      column[i] = reference::dot(format.coding, blocks, x.quantized[i]);
    }
  } else {
    std::vector<float> decoded(x.floats.width);
    format.decode(bytes, decoded);
    for (int i = 0; i < x.floats.rows; ++i)
      column[i] = reference::dot(decoded, row_of(x.floats, i));
  }
  if (!weights.bias.empty()) {
    for (float& value : column) value += weights.bias[index];
  }
  return column;
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Plan& plan, ThreadPool& pool)
      : plan_(plan), pool_(pool), arena_(plan), pages_(plan) {}

  bool run(const Step& step, std::span<float> result) override {
    const portable::FloatMode float_mode;
    step_ = &step;
    arena_.begin(step, result);
    pages_.begin(step);
    for (const Op& op : plan_.ops) {
      if (step.is_cancelled()) return false;
      in_.clear();
      for (const ValueId input : op.inputs) in_.push_back(arena_[input]);
      out_ = op.output == kNoValue ? Matrix() : arena_[op.output];
      std::visit([this](const auto& kind) { execute(kind); }, op.kind);
    }
    return true;
  }

  void copy_page(PageId from, PageId to) override { pages_.copy(from, to); }

 private:
  void execute(const Gather& op) {
    for (int row = 0; row < out_.rows; ++row) {
      op.table.format->decode(op.table.row(step_->tokens[row]),
                              {out_.row(row), size_t(out_.width)});
    }
  }

  void execute(const SelectOutputs& /*op*/) {
    for (int row = 0; row < out_.rows; ++row) {
      std::copy_n(in_[0].row(step_->outputs[row]), out_.width, out_.row(row));
    }
  }

  void execute(const RmsNorm& op) {
    for (int row = 0; row < out_.rows; ++row) {
      for (size_t start = 0; start < size_t(out_.width); start += op.gain.size()) {
        reference::rms_norm(row_of(in_[0], row).subspan(start, op.gain.size()), op.gain, op.epsilon,
                            out_.row(row) + start);
      }
    }
  }

  void execute(const Linear& op) {
    if (out_.rows == 0) return;
    LinearInput x{in_[0]};
    if (op.weights.matrix.format->is_integer() ||
        (op.gate && op.gate->matrix.format->is_integer())) {
      for (int row = 0; row < out_.rows; ++row) {
        x.quantized.push_back(reference::quantize(row_of(in_[0], row)));
      }
    }
    pool_.run(out_.width, [&](int index, int /*thread*/) {
      const std::vector<float> column = output_column(op.weights, index, x);
      const std::vector<float> gate = op.gate ? output_column(*op.gate, index, x) : column;
      for (int row = 0; row < out_.rows; ++row) {
        float value = column[row];
        if (op.gate) value *= reference::silu(gate[row]);
        if (in_.size() > 1) value += in_[1].row(row)[index];
        out_.row(row)[index] = value;
      }
    });
  }

  void execute(const RopeAngles& op) {
    for (int row = 0; row < out_.rows; ++row) {
      arithmetic::rope_angles(step_->positions[row], op.frequencies, out_.row(row));
    }
  }

  void execute(const Rope& op) {
    for (int row = 0; row < out_.rows; ++row) {
      for (int start = 0; start < out_.width; start += op.head_width) {
        reference::rope(row_of(in_[0], row).subspan(start, op.head_width), row_of(in_[1], row),
                        op.style, out_.row(row) + start);
      }
    }
  }

  // A cell's key, with its value right after it.
  Half* cell_of(const SequenceRows& sequence, int cache, int head, int cell) const {
    const CacheShape& shape = plan_.caches[cache];
    return pages_.head(sequence.pages[cell / kPageCells], cache, head) +
           size_t(cell % kPageCells) * (shape.key_width + shape.value_width);
  }

  void execute(const CacheWrite& op) {
    const CacheShape& shape = plan_.caches[op.cache];
    for (const SequenceRows& sequence : step_->sequences) {
      for (int i = 0; i < sequence.rows; ++i) {
        const float* key = in_[0].row(sequence.first_row + i);
        const float* value = in_[1].row(sequence.first_row + i);
        for (int head = 0; head < shape.heads; ++head) {
          Half* cell = cell_of(sequence, op.cache, head, sequence.first_cell + i);
          for (int j = 0; j < shape.key_width; ++j) *cell++ = to_half(*key++);
          for (int j = 0; j < shape.value_width; ++j) *cell++ = to_half(*value++);
        }
      }
    }
  }

  void execute(const Attend& op) {
    const CacheShape& shape = plan_.caches[op.cache];
    const int heads = in_[0].width / shape.key_width;
    for (const SequenceRows& sequence : step_->sequences) {
      pool_.run(sequence.rows * heads, [&](int item, int /*thread*/) {
        const int row = sequence.first_row + item / heads;
        const int own_cell = sequence.first_cell + item / heads;
        const size_t head = item % heads;
        reference::VisibleCells cells{op.first_visible(own_cell)};
        for (int cell = cells.first_cell; cell <= own_cell; ++cell) {
          cells.keys.push_back(
              cell_of(sequence, op.cache, int(head) / (heads / shape.heads), cell));
          cells.values.push_back(cells.keys.back() + shape.key_width);
        }
        reference::attend(row_of(in_[0], row).subspan(head * shape.key_width, shape.key_width),
                          op.scale, cells,
                          {out_.row(row) + head * shape.value_width, size_t(shape.value_width)});
      });
    }
  }

  const Plan& plan_;
  ThreadPool& pool_;
  Arena arena_;
  PageStore pages_;
  // Of the op that is running.
  const Step* step_ = nullptr;
  std::vector<Matrix> in_;
  Matrix out_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Plan& plan, ThreadPool& pool) {
  return std::make_unique<ReferenceBackend>(plan, pool);
}

}  // namespace puna
