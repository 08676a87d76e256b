#include "backends/cpu/linear.h"

#include <algorithm>

#include "base/numbers.h"

namespace puna::cpu {
namespace {

// Every panel reads a whole block of tokens, so the block should stay in L2; but each block reads
// all the weights again.
constexpr size_t kTokenBlockBytes = size_t{512} << 10;
constexpr size_t kFewestBlockTokens = 48;

Matrix part_of(const Matrix& matrix, int first_row, int rows, int first_column) {
  if (matrix.data == nullptr) return {};
  return {matrix.row(first_row) + first_column, rows,
          std::min(kPanelRows, matrix.width - first_column), matrix.stride};
}

}  // namespace

LinearRunner::LinearRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                           uint64_t weight_budget)
    : kernels_(kernels),
      pool_(pool),
      weights_(plan, kernels, pool, weight_budget),
      workspaces_(pool.size()) {}

size_t LinearRunner::joint_ops(std::span<const Op> ops) {
  const auto differs = [&](const Op& op) {
    return !std::holds_alternative<Linear>(op.kind) || op.inputs.size() != 1 ||
           op.inputs != ops[0].inputs;
  };
  return std::max<size_t>(1, std::find_if(ops.begin(), ops.end(), differs) - ops.begin());
}

LinearRunner::Factor LinearRunner::add_factor(const Weights& weights) {
  const PanelMatrix& matrix = weights_[weights];
  const Family* family = matrix.family;
  size_t input = 0;
  while (input < inputs_.size() && inputs_[input].family != family) ++input;
  if (input == inputs_.size()) {
    inputs_.push_back({family, input_bytes_});
    input_bytes_ += family->slab_token_bytes * divide_up(x_.width, family->slab_columns) * x_.rows;
  }
  return {&matrix, weights.bias.empty() ? nullptr : weights.bias.data(), input};
}

Activations LinearRunner::tokens_of(const Input& input, int first, int count) const {
  const size_t token_bytes = input.family->slab_token_bytes;
  return {input_data_ + input.offset + first * token_bytes, x_.rows * token_bytes, count};
}

void LinearRunner::prepare_inputs() {
  input_data_ = input_memory_.reserve<uint8_t>(input_bytes_);
  pool_.run(x_.rows, [&](int row, int /*thread*/) {
    for (const Input& input : inputs_)
      input.family->prepare(x_.row(row), x_.width, tokens_of(input, row, 1));
  });
}

void LinearRunner::run_panel(const Product& product, int panel, int first_token, int tokens,
                             Workspace& workspace) {
  const int first_column = panel * kPanelRows;
  const size_t sum_count = size_t(tokens) * kPanelRows;
  float* const sums = workspace.sums.reserve<float>(2 * sum_count);
  const auto multiply = [&](const Factor& factor, float* out) {
    factor.matrix->family->multiply(factor.matrix->panel(panel, workspace.panel), x_.width,
                                    tokens_of(inputs_[factor.input], first_token, tokens), out);
    return out;
  };
  const auto bias_of = [&](const Factor& factor) {
    return factor.bias == nullptr ? nullptr : factor.bias + first_column;
  };
  kernels_.finish({
      .sums = multiply(product.main, sums),
      .bias = bias_of(product.main),
      .gate_sums =
          product.gate.matrix == nullptr ? nullptr : multiply(product.gate, sums + sum_count),
      .gate_bias = bias_of(product.gate),
      .residual = part_of(product.residual, first_token, tokens, first_column),
      .out = part_of(product.out, first_token, tokens, first_column),
  });
}

void LinearRunner::run(std::span<const Op> ops, const Arena& arena) {
  x_ = arena[ops[0].inputs[0]];
  if (x_.rows == 0) return;
  products_.clear();
  inputs_.clear();
  input_bytes_ = 0;
  int panels = 0;
  for (const Op& op : ops) {
    const auto& linear = std::get<Linear>(op.kind);
    products_.push_back({add_factor(linear.weights),
                         linear.gate ? add_factor(*linear.gate) : Factor(),
                         op.inputs.size() > 1 ? arena[op.inputs[1]] : Matrix(), arena[op.output]});
    panels += products_.back().main.matrix->panels;
  }
  prepare_inputs();

  const size_t token_bytes = input_bytes_ / inputs_.size() / x_.rows;
  const bool repacking = products_[0].main.matrix->packed == nullptr;
  const int blocks =
      repacking
          ? 1
          : divide_up(x_.rows, int(std::max(kFewestBlockTokens, kTokenBlockBytes / token_bytes)));
  pool_.run(blocks * panels, [&](int item, int thread) {
    const int block = item / panels;
    const int first_token = x_.rows * block / blocks;
    int panel = item % panels;
    const Product* product = products_.data();
    for (; panel >= product->main.matrix->panels; ++product) panel -= product->main.matrix->panels;
    run_panel(*product, panel, first_token, x_.rows * (block + 1) / blocks - first_token,
              workspaces_[thread]);
  });
}

}  // namespace puna::cpu
