#include "backends/cpu/linear.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/numbers.h"

namespace puna::cpu {
namespace {

// Every panel reads a whole block of rows, so the block should stay in L2; but each block reads all
// the weights again.
constexpr size_t kBlockBytes = size_t{512} << 10;
// Rows for each work item when inputs are quantized; fewer are not worth waking a thread for.
constexpr int kRowsToShare = 4;
// A job with few panels has smaller blocks: down to its family's fewest rows to give each thread
// this many items, or to kFewestSharedRows to give it one.
constexpr int kItemsToBalance = 4;
constexpr int kFewestSharedRows = 6;
// What an idle thread prefetches: some microseconds of reading, and a small part of L2.
constexpr size_t kIdlePrefetchBytes = size_t{128} << 10;

Matrix rows_from(const Matrix& matrix, int first, int count) {
  return matrix.data == nullptr ? Matrix() : matrix.part(first, count, 0, matrix.width);
}

// Brings a panel's worth of floats from each of `rows` places into L2.
void prefetch_rows(const void* first, int rows, size_t stride) {
  const auto* row = static_cast<const uint8_t*>(first);
  for (int i = 0; first != nullptr && i < rows; ++i, row += stride) {
    __builtin_prefetch(row, 1, 2);
    __builtin_prefetch(row + kPanelRows * sizeof(float) / 2, 1, 2);
  }
}

}  // namespace

LinearRunner::LinearRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                           const LoadOptions& options)
    : plan_(plan),
      kernels_(kernels),
      pool_(pool),
      weights_(plan, kernels, pool, options),
      fetcher_(plan, weights_, pool),
      low_rank_(weights_, pool),
      workspaces_(pool.size()),
      handovers_(find_handovers(plan)) {}

const Handover* LinearRunner::handover_of(const Op& op) const {
  const auto found = handovers_.find(&op);
  return found == handovers_.end() ? nullptr : &found->second;
}

void LinearRunner::begin(const Op& op, size_t rows) {
  is_handed_input_ = handover_ != nullptr && handover_->reader == &op;
  handover_ = handover_of(op);
  if (handover_ != nullptr) {
    const Tensor& next = linears_of(*handover_->reader)[0].weights.matrix;
    handed_family_ = weights_[next].family;
    handed_ = handed_memory_.reserve<uint8_t>(rows * handed_family_->token_bytes(next.columns()));
  }
  has_one_input_ = false;
  columns_ = linears_of(op)[0].weights.matrix.columns();
  sources_.resize(rows);
  tokens_.resize(rows);
  products_.clear();
  inputs_.clear();
  input_bytes_ = 0;
}

LinearRunner::Factor LinearRunner::add_factor(const Weights& weights) {
  const PanelMatrix& matrix = weights_[weights.matrix];
  const Family* family = matrix.family;
  size_t input = 0;
  while (input < inputs_.size() && inputs_[input].family->prepare != family->prepare) ++input;
  if (input == inputs_.size()) {
    inputs_.push_back({family, input_bytes_});
    input_bytes_ += family->token_bytes(columns_) * sources_.size();
  }
  return {&matrix, &weights, input};
}

LinearRunner::Product LinearRunner::product_of(const Linear& op, int first_row, int rows) {
  if (op.gate)
    return {add_factor(op.weights), add_factor(*op.gate), op.activation, first_row, rows};
  return {add_factor(op.weights), Factor(),
          handover_ != nullptr ? handover_->activation : std::nullopt, first_row, rows};
}

// `panels` counts those of the whole job.
int LinearRunner::block_count(const Product& product, int panels) const {
  if (!product.main.matrix->is_packed()) return 1;  // each block would pack the weights again
  const Family& family = *product.main.matrix->family;
  const auto fitting = int(kBlockBytes / family.token_bytes(columns_));
  const auto to_make = [&](int items, int fewest_rows) {
    return std::min(divide_up(items, panels), product.rows / fewest_rows);
  };
  const int to_fit =
      divide_up(product.rows, std::clamp(fitting, family.fewest_block_rows, kMostBlockRows));
  // A thread that has whole blocks keeps their rows in its own caches from one op to the next.
  return std::max({to_fit > pool_.size() ? round_up(to_fit, pool_.size()) : to_fit,
                   to_make(kItemsToBalance * (pool_.size() - 1), family.fewest_block_rows),
                   to_make(pool_.size(), kFewestSharedRows)});
}

Activations LinearRunner::rows_of(const Input& input, int first, int count) const {
  return input.family->tokens_in(input_data_ + input.offset, sources_.size(), first, count);
}

Activations LinearRunner::handed_at(const Product& product, int column) const {
  return handed_family_->from_column(
      handed_family_->tokens_in(handed_, sources_.size(), product.first_row, product.rows), column);
}

void LinearRunner::run_panel(const Product& product, int panel, int thread) {
  Workspace& workspace = workspaces_[thread];
  const int first_column = panel * kPanelRows;
  const int width = std::min(kPanelRows, product.main.matrix->source->rows() - first_column);
  const size_t sum_count = size_t(product.rows) * kPanelRows;
  float* const sums = workspace.sums.reserve<float>(2 * sum_count);
  const auto multiply = [&](const Factor& factor, float* own_sums) -> Epilogue::Term {
    if (factor.matrix == nullptr) return {};
    const int first_row = has_one_input_ ? 0 : product.first_row;
    factor.matrix->multiply(panel, rows_of(inputs_[factor.input], first_row, product.rows),
                            own_sums, workspace.panel);
    const std::vector<float>& bias = factor.weights->bias;
    Epilogue::Term term{own_sums, factor.weights->matrix.factor,
                        bias.empty() ? nullptr : &bias[first_column]};
    if (factor.terms.empty()) return term;
    // The matrix's factor must not scale the LoRA terms, so it is applied first.
    if (const float own = std::exchange(term.factor, 1); own != 1) {
      for (float& sum : std::span(own_sums, sum_count)) sum *= own;
    }
    low_rank_.add_to_panel(factor.terms, panel, own_sums, thread);
    return term;
  };
  const auto panel_of = [&](const Matrix& matrix) {
    return matrix.data == nullptr ? Matrix() : matrix.part(0, product.rows, first_column, width);
  };
  const Matrix residual = panel_of(product.residual);
  const Matrix out = panel_of(product.out);
  // The epilogue's rows are far apart, so no hardware prefetcher finds them.
  prefetch_rows(residual.data, product.rows, residual.stride * sizeof(float));
  if (handover_ == nullptr) {
    prefetch_rows(out.data, product.rows, out.stride * sizeof(float));
  } else {
    prefetch_rows(handed_at(product, first_column).data, product.rows,
                  handed_family_->slab_token_bytes);
  }
  Epilogue epilogue{multiply(product.main, sums), multiply(product.gate, sums + sum_count),
                    product.activation, residual, out};
  if (handover_ != nullptr) return hand_over(product, first_column, epilogue, sums, workspace);
  if (product.out.data != nullptr) return kernels_.finish(epilogue);
  for (int row = 0; row < product.rows; ++row) {
    epilogue.out = {destinations_[product.first_row + row] + first_column, 1, width};
    kernels_.finish(epilogue);
    epilogue.main.sums += kPanelRows;
    if (epilogue.gate.sums != nullptr) epilogue.gate.sums += kPanelRows;
  }
}

void LinearRunner::hand_over(const Product& product, int first_column, Epilogue epilogue,
                             float* sums, Workspace& workspace) const {
  const int width = std::min(kPanelRows, product.main.matrix->source->rows() - first_column);
  epilogue.out = {sums, product.rows, width, kPanelRows};
  kernels_.finish(epilogue);
  auto* const rows = workspace.rows.reserve<const float*>(product.rows);
  for (int row = 0; row < product.rows; ++row) rows[row] = epilogue.out.row(row);
  handed_family_->prepare(rows, width, handed_at(product, first_column));
}

void LinearRunner::project_terms() {
  low_rank_.begin(tokens_, sources_);
  for (Product& product : products_) {
    for (Factor* factor : {&product.main, &product.gate}) {
      if (factor->weights == nullptr) continue;
      factor->terms = low_rank_.add(*factor->weights, product.first_row, product.rows);
    }
  }
  low_rank_.project();
}

void LinearRunner::prepare_inputs(const MakeRow& make_row) {
  input_data_ = is_handed_input_ ? handed_ : input_memory_.reserve<uint8_t>(input_bytes_);
  const int rows = is_handed_input_ ? 0 : has_one_input_ ? 1 : int(sources_.size());
  const int item_rows = make_row
                            ? std::clamp(rows / (kItemsToBalance * pool_.size()), 1, kRowsToShare)
                            : kRowsToShare;
  pool_.run(divide_up(rows, item_rows), [&](int item, int /*thread*/) {
    const int first = item * item_rows;
    const int count = std::min(item_rows, rows - first);
    for (int row = first; make_row && row < first + count; ++row) make_row(row);
    for (const Input& input : inputs_) {
      input.family->prepare(&sources_[first], columns_, rows_of(input, first, count));
    }
  });
  if (!plan_.adapters.empty()) project_terms();
}

void LinearRunner::prefetch_expected(int thread) {
  if (std::exchange(workspaces_[thread].expected, expected_) == expected_) return;
  pool_.prefetch_when_idle(thread, expected_->first_bytes(pool_, thread, kIdlePrefetchBytes));
}

void LinearRunner::run_products(std::span<const Product> products) {
  order_.assign(int(products.size()), [&](int i) { return products[i].main.matrix; });
  pool_.run(order_.items(), [&](int item, int thread) {
    if (thread > 0) prefetch_expected(thread);
    const PanelOrder::Place place = order_[item];
    run_panel(products[place.index], place.panel, thread);
  });
}

void LinearRunner::run(std::span<const Op> ops, const Arena& arena, const Step& step,
                       const MakeRow& make_row) {
  const Matrix x = arena[ops[0].inputs[0]];
  if (x.rows == 0) return;
  begin(ops[0], x.rows);
  for (int row = 0; row < x.rows; ++row) {
    sources_[row] = x.row(row);
    tokens_[row] = &step.token(plan_.values[ops[0].output].rows, row);
  }
  int panels = 0;
  for (const Op& op : ops) panels += divide_up(plan_.values[op.output].width, kPanelRows);
  const int blocks = block_count(product_of(std::get<Linear>(ops[0].kind), 0, x.rows), panels);
  for (int64_t block = 0; block < blocks; ++block) {
    const auto first = int(x.rows * block / blocks);
    const int rows = int(x.rows * (block + 1) / blocks) - first;
    for (const Op& op : ops) {
      Product& product = products_.emplace_back(product_of(std::get<Linear>(op.kind), first, rows));
      if (op.inputs.size() > 1) product.residual = rows_from(arena[op.inputs[1]], first, rows);
      product.out = rows_from(arena[op.output], first, rows);
    }
  }
  prepare_inputs(make_row);
  run_products(products_);
}

void LinearRunner::run_experts(const Op& whole, const Arena& arena, const Step& step) {
  const auto& op = std::get<ExpertLinear>(whole.kind);
  const Matrix x = arena[whole.inputs[0]];
  const Matrix choices = whole.inputs.size() > 1 ? arena[whole.inputs[1]] : Matrix();
  const Matrix out = arena[whole.output];
  const Rows domain = plan_.values[whole.output].rows;
  const auto for_each_slot = [&](const auto& body) {
    for (int row = 0; row < x.rows; ++row) {
      for (int slot = 0; slot < op.slots; ++slot) {
        body(row, slot, choices.data == nullptr ? slot : int(choices[row][slot]));
      }
    }
  };
  // A counting sort by expert: `ends` holds each expert's start, and its end once the rows are
  // placed.
  std::vector<int> ends(op.experts.size() + 1);
  for_each_slot([&](int /*row*/, int /*slot*/, int expert) { ++ends[expert + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Tensor& shape = op.experts[0].weights.matrix;
  begin(whole, ends.back());
  destinations_.resize(sources_.size());
  for_each_slot([&](int row, int slot, int expert) {
    sources_[ends[expert]] = x.row(row) + slot * shape.columns() % x.width;
    tokens_[ends[expert]] = &step.token(domain, row);
    destinations_[ends[expert]++] = out.row(row) + size_t(slot) * shape.rows();
  });

  chosen_.clear();
  first_products_.assign(1, 0);
  for (int expert = 0, first = 0; expert < int(op.experts.size()); first = ends[expert++]) {
    if (ends[expert] == first) continue;
    Product product = product_of(op.experts[expert], first, ends[expert] - first);
    const int panels = op.slots * product.main.matrix->panels;
    const int block = divide_up(product.rows, block_count(product, panels));
    for (; product.first_row < ends[expert]; product.first_row += block) {
      product.rows = std::min(block, ends[expert] - product.first_row);
      products_.push_back(product);
    }
    chosen_.push_back(expert);
    first_products_.push_back(products_.size());
  }
  has_one_input_ = x.rows == 1 && x.width == columns_ && chosen_.size() == sources_.size();
  prepare_inputs(nullptr);
  fetcher_.run(op, chosen_, [this](size_t first, size_t end) {
    run_products(
        {products_.data() + first_products_[first], products_.data() + first_products_[end]});
  });
}

}  // namespace puna::cpu
