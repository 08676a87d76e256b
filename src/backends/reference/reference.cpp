#include "backends/reference/reference.h"

#include <algorithm>
#include <cmath>

#include "backends/reference/scalar.h"
#include "base/portable_math.h"
#include "plan/host_ops.h"

namespace puna {
namespace {

using reference::Row;

using Tokens = std::span<const TokenInput* const>;

// A matrix's row `index` times each of `inputs`.
std::vector<float> float_products(const Tensor& matrix, int index, const Matrix& inputs,
                                  bool rounds = false) {
  std::vector<uint8_t> buffer;
  std::vector<float> decoded(inputs.width);
  matrix.format->decode(matrix.read_rows(index, 1, buffer), decoded);
  std::vector<float> products(inputs.rows);
  for (int i = 0; i < inputs.rows; ++i) {
    products[i] =
        rounds ? reference::bfloat_dot(decoded, inputs[i]) : reference::dot(decoded, inputs[i]);
  }
  return products;
}

// One matrix of a linear op, with its input in the form that it asks for.
class MatrixProduct {
 public:
  MatrixProduct(const Plan& plan, const Weights& weights, const Matrix& x, Tokens tokens)
      : plan_(plan), weights_(weights), x_(x), tokens_(tokens) {
    const Format& format = *weights.matrix.format;
    for (int row = 0; format.is_integer() && row < x.rows; ++row) {
      quantized_.push_back(reference::quantize(format.coding, x[row]));
    }
    for (const LowRank& term : weights.terms) project(term);
  }

  // Column `index` of the input times the transposed weights.
  std::vector<float> column(int index) const {
    const Tensor& matrix = weights_.matrix;
    std::vector<float> column =
        matrix.format->is_integer()
            ? integer_products(index)
            : float_products(matrix, index, x_, plan_.rounds_input_of(matrix));
    for (float& value : column) value *= matrix.factor;
    for (const auto& [term, ranks] : projections_) {
      const std::vector<float> added = float_products(term->up, index, ranks);
      for (int row = 0; row < x_.rows; ++row) {
        if (term->scale_for(*tokens_[row]) != 0) column[row] += added[row];
      }
    }
    if (!weights_.bias.empty()) {
      for (float& value : column) value += weights_.bias[index];
    }
    return column;
  }

 private:
  void project(const LowRank& term) {
    const int width = term.down.rows();
    const Matrix ranks{storage_.emplace_back(size_t(x_.rows) * width).data(), x_.rows, width,
                       size_t(width)};
    for (int k = 0; k < width; ++k) {
      const std::vector<float> products = float_products(term.down, k, x_);
      for (int row = 0; row < x_.rows; ++row) {
        ranks[row][k] = products[row] * term.scale_for(*tokens_[row]);
      }
    }
    projections_.emplace_back(&term, ranks);
  }

  std::vector<float> integer_products(int index) const {
    const Format& format = *weights_.matrix.format;
    std::vector<uint8_t> buffer;
    const std::vector<Block> blocks =
        reference::unpack(format, weights_.matrix.read_rows(index, 1, buffer), x_.width);
    std::vector<float> products(x_.rows);
    for (int row = 0; row < x_.rows; ++row) {
      products[row] = reference::dot(format.coding, blocks, quantized_[row]);
    }
    return products;
  }

  const Plan& plan_;
  const Weights& weights_;
  Matrix x_;
  Tokens tokens_;
  std::vector<reference::QuantizedRow> quantized_;
  // Each LoRA term, and its scaled down projection of each row.
  std::vector<std::pair<const LowRank*, Matrix>> projections_;
  std::vector<std::vector<float>> storage_;
};

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Plan& plan, ThreadPool& pool)
      : plan_(plan), pool_(pool), arena_(plan), pages_(plan) {}

  bool run(const Step& step, std::span<float> result) override {
    const portable::FloatMode float_mode;
    step_ = &step;
    arena_.begin(step, result);
    pages_.begin(step);
    for (const Op& op : plan_.entries.at(step.role).ops) {
      if (step.is_cancelled()) return false;
      kind_ = &op.kind;
      arena_.save_inputs(op);
      in_.clear();
      for (const ValueId input : op.inputs) in_.push_back(arena_[input]);
      out_ = op.output == kNoValue ? Matrix() : arena_[op.output];
      tokens_.clear();
      for (int row = 0; row < out_.rows; ++row) {
        tokens_.push_back(&step.token(plan_.values[op.output].rows, row));
      }
      std::visit([this](const auto& kind) { execute(kind); }, op.kind);
    }
    return true;
  }

  PageMemory& pages() override { return pages_; }

 private:
  template <class RowOp>
  void execute(const RowOp& op) {
    for (int row = 0; row < out_.rows; ++row) make_row(op, row, out_[row]);
  }

  void make_row(const HostOp auto& /*op*/, int row, std::span<float> out) {
    make_host_row(*kind_, *step_, in_, row, out);
  }

  void make_row(const Norm& op, int row, std::span<float> out) {
    reference::norm(op, in_[0][row], out.data());
  }

  void make_row(const Map& op, int row, std::span<float> out) {
    const Row b = op.constant.empty() ? Row(in_.back()[row]) : Row(op.constant);
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = reference::apply(op.function, in_[0][row][i], b[i % b.size()]);
    }
  }

  void make_row(const GroupSum& op, int row, std::span<float> out) {
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = reference::sum(in_[0][row].subspan(i * op.group, op.group));
    }
  }

  void make_row(const Combine& /*op*/, int row, std::span<float> out) {
    std::fill(out.begin(), out.end(), 0.0F);
    const float* x = in_[0].row(row);
    for (const float weight : in_[1][row]) {
      for (float& total : out) total = std::fma(*x++, weight, total);
    }
  }

  void make_row(const Rope& op, int row, std::span<float> out) {
    for (size_t start = 0; start < out.size(); start += op.head_width) {
      reference::rope(in_[0][row].subspan(start, op.head_width), in_[1][row], op.style,
                      &out[start]);
    }
  }

  void make_row(const ExpertLinear& op, int row, std::span<float> out) {
    const int columns = op.experts[0].weights.matrix.columns();
    const int width = int(out.size()) / op.slots;
    for (int slot = 0; slot < op.slots; ++slot) {
      const Linear& expert = op.experts[in_.size() > 1 ? int(in_[1][row][slot]) : slot];
      multiply(expert, in_[0].part(row, 1, slot * columns % in_[0].width, columns),
               {&tokens_[row], 1}, out_.part(row, 1, slot * width, width));
    }
  }

  void multiply(const Linear& op, const Matrix& x, Tokens tokens, const Matrix& out,
                const Matrix* residual = nullptr) {
    const MatrixProduct main(plan_, op.weights, x, tokens);
    std::optional<MatrixProduct> gating;
    if (op.gate) gating.emplace(plan_, *op.gate, x, tokens);
    pool_.run(out.rows == 0 ? 0 : out.width, [&](int index, int /*thread*/) {
      const std::vector<float> column = main.column(index);
      const std::vector<float> gate = gating ? gating->column(index) : column;
      for (int row = 0; row < out.rows; ++row) {
        float value = column[row];
        if (op.gate) value *= reference::apply(op.activation, gate[row]);
        if (residual != nullptr) value += residual->row(row)[index];
        out[row][index] = value;
      }
    });
  }

  void execute(const Linear& op) {
    multiply(op, in_[0], tokens_, out_, in_.size() > 1 ? &in_[1] : nullptr);
  }

  // Calls body(sequence, row, cell) for each token, in order.
  template <class Body>
  void for_each_token(const Body& body) {
    for (const SequenceRows& sequence : step_->sequences) {
      for (int i = 0; i < sequence.rows; ++i) {
        body(sequence, sequence.first_row + i, sequence.first_cell + i);
      }
    }
  }

  // A cell's key, with its value right after it.
  uint8_t* cell_of(const SequenceRows& sequence, const CacheShape& shape, int head,
                   int cell) const {
    return pages_.head(sequence.pages[shape.stream][cell / kPageCells], shape, head) +
           size_t(cell % kPageCells) * (shape.key_bytes() + shape.value_bytes());
  }

  void execute(const CacheWrite& op) {
    const CacheShape& shape = plan_.caches[op.cache];
    for_each_token([&](const SequenceRows& sequence, int row, int cell) {
      for (int head = 0; head < shape.heads; ++head) {
        uint8_t* stored = cell_of(sequence, shape, head, cell);
        shape.formats.keys->encode_padded(share(in_[0][row], head, shape.heads), stored);
        shape.formats.values->encode_padded(share(in_[1][row], head, shape.heads),
                                            stored + shape.key_bytes());
      }
    });
  }

  void execute(const IndexTopK& op) {
    for (const SequenceRows& sequence : step_->sequences) {
      store_index_keys(op, pages_, sequence, in_[1]);
    }
    for_each_token([&](const SequenceRows& sequence, int row, int cell) {
      std::vector<float> scores;
      for (int block = 0; block < (cell + 1) / op.block_cells; ++block) {
        const int page = ((block + 1) * op.block_cells - 1) / kPageCells;
        const float* key = pages_.index_keys(sequence, op, page) + (block - op.first_block(page));
        scores.push_back(reference::index_score(op, in_[0][row], key, op.page_blocks()));
      }
      choose_blocks(op, cell, scores.data(), out_[row]);
    });
  }

  bool is_chosen(const Attend& op, int row, int cell) const {
    if (op.block_cells == 0) return true;
    const int block = cell / op.block_cells;
    return std::ranges::binary_search(in_[1][row], float(block));
  }

  void execute(const Attend& op) {
    const CacheShape& shape = plan_.caches[op.cache];
    const int heads = in_[0].width / shape.key_width;
    for_each_token([&](const SequenceRows& sequence, int row, int own_cell) {
      const CellRange visible = sequence.visible(op, shape.window, own_cell);
      pool_.run(heads, [&](int head, int /*thread*/) {
        reference::VisibleCells cells{visible.begin, own_cell, shape.formats};
        for (int cell = visible.begin; cell < visible.end; ++cell) {
          const uint8_t* key = cell_of(sequence, shape, head / (heads / shape.heads), cell);
          cells.keys.push_back(is_chosen(op, row, cell) ? key : nullptr);
          cells.values.push_back(key + shape.key_bytes());
        }
        reference::attend(op, head, share(in_[0][row], head, heads), cells,
                          share(out_[row], head, heads));
      });
    });
  }

  // The state is the inputs of the last tokens, oldest first.
  void execute(const CausalConv& op) {
    const size_t width = out_.width;
    for_each_token([&](const SequenceRows& sequence, int row, int /*cell*/) {
      float* state = pages_.state(sequence) + op.state_at;
      std::vector<float> inputs(state, state + op.history() * width);
      inputs.insert(inputs.end(), in_[0].row(row), in_[0].row(row) + width);
      for (size_t i = 0; i < width; ++i) {
        float total = 0;
        for (size_t tap = 0; tap < op.taps.size(); ++tap) {
          total = std::fma(inputs[tap * op.dilation * width + i], op.taps[tap][i], total);
        }
        out_[row][i] = total;
      }
      std::copy(inputs.begin() + out_.width, inputs.end(), state);
    });
  }

  void execute(const Scan& op) {
    for_each_token([&](const SequenceRows& sequence, int row, int /*cell*/) {
      pool_.run(op.heads, [&](int head, int /*thread*/) {
        const reference::ScanInput input{
            share(in_[0][row], op.key_head(head), op.key_heads),
            share(in_[1][row], op.key_head(head), op.key_heads), share(in_[2][row], head, op.heads),
            share(in_[3][row], head, op.heads),
            in_.size() > 4 ? std::optional(in_[4][row][head]) : std::nullopt};
        reference::scan(op, input,
                        pages_.state(sequence) + op.state_at + head * op.head_state_floats(),
                        share(out_[row], head, op.heads).data());
      });
    });
  }

  static std::span<float> share(std::span<float> row, int head, int heads) {
    return row.subspan(head * (row.size() / heads), row.size() / heads);
  }

  const Plan& plan_;
  ThreadPool& pool_;
  Arena arena_;
  PageStore pages_;
  // The op that is running.
  const Step* step_ = nullptr;
  const OpKind* kind_ = nullptr;
  std::vector<Matrix> in_;
  Matrix out_;
  std::vector<const TokenInput*> tokens_;  // one for each row of `out_`
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Plan& plan, ThreadPool& pool) {
  return std::make_unique<ReferenceBackend>(plan, pool);
}

}  // namespace puna
