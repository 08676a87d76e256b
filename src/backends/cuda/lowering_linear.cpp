// Linear ops as launches: sorting by expert, rounding, the matmul, adapters and the gate.
#include <algorithm>

#include "backends/cuda/lowering.h"
#include "backends/cuda/tile_packer.h"
#include "base/error.h"
#include "plan/arithmetic.h"

namespace puna::cuda {
namespace {

bool is_plain_linear(const Op& op) {
  const auto* linear = std::get_if<Linear>(&op.kind);
  return linear != nullptr && !linear->gate && op.inputs.size() == 1;
}

}  // namespace

void Lowering::add(const Linear& op) {
  const int batch_tokens = rows_ > kNarrowTokens ? kWideTokens : kNarrowTokens;
  add_linear({.x = in_[0],
              .columns = in_[0].width,
              .batch_tokens = batch_tokens,
              .batches = divide_up(rows_, batch_tokens)},
             op.activation);
}

void Lowering::add(const ExpertLinear& op) {
  const auto experts = int(op.experts.size());
  check_limit("experts", experts, row::kMostExperts);
  const int pairs = rows_ * op.slots;
  const int batch_tokens = pairs > kNarrowTokens * experts ? kWideTokens : kNarrowTokens;
  const Operand operand{.x = in_[0],
                        .choices = in_.size() > 1 ? in_[1] : Values(),
                        .experts = experts,
                        .slots = op.slots,
                        .columns = op.experts[0].weights.matrix.columns(),
                        .batch_tokens = batch_tokens,
                        .batches = std::min(pairs, pairs / batch_tokens + experts)};
  const std::tuple order{in_.size() > 1 ? rest_[0].inputs[1] : kNoValue, experts, op.slots,
                         domain_};
  if (std::exchange(sorted_, order) != order) {
    list_.add(sorting(operand), {.threads = experts, .meets_other_rows = true});
  }
  add_linear(operand, op.experts[0].activation);
}

void Lowering::add_linear(Operand operand, Function activation) {
  std::vector<Bank> banks = banks_of(rest_[0]);
  const Values residual = operand.experts == 0 && in_.size() > 1 ? in_[1] : Values();
  const bool has_gate = banks.size() > 1;
  std::vector<Product> products = {{std::move(banks[0]), out_, has_gate ? Values() : residual}};
  if (has_gate) products.push_back({std::move(banks[1]), matrix_in(Area::gates, out_.width)});
  // Linear ops with the same input, such as queries, keys and values, share its quantization.
  while (rest_.size() > 1 && is_plain_linear(rest_[0]) && is_plain_linear(rest_[1]) &&
         rest_[0].inputs == rest_[1].inputs) {
    rest_ = rest_.subspan(1);
    products.push_back({banks_of(rest_[0])[0], view(rest_[0].output)});
  }

  const auto layout = [](const Product& one) { return layout_index(*one.bank[0]->matrix.format); };
  std::vector<Product> by_layout = products;
  std::ranges::stable_sort(by_layout, {}, layout);
  for (std::span<const Product> left = by_layout; !left.empty();) {
    const auto most = left.first(std::min<size_t>(left.size(), MatmulArguments::kMostMatrices));
    const size_t count = std::ranges::count(most, layout(left[0]), layout);
    multiply(operand, left.first(count));
    left = left.subspan(count);
  }
  for (const Product& product : products) add_terms(operand, product);
  if (!has_gate) return;
  list_.add(row::Map{.a = products[1].out,
                     .times = out_,
                     .plus = residual,
                     .out = out_,
                     .function = activation},
            {.threads = out_.width, .makes = out_});
}

row::SortByExpert Lowering::sorting(const Operand& operand) {
  const size_t places = size_t(operand.batches) * operand.batch_tokens;
  const size_t pairs_at = operand.batches * sizeof(ExpertBatch);
  const size_t places_at = pairs_at + places * sizeof(int);
  const Address area = use(Area::sorting, places_at + sizeof(int) * rows_ * operand.slots);
  return {operand.choices, {area},        {area + pairs_at}, {area + places_at},
          operand.experts, operand.slots, operand.batches,   operand.batch_tokens};
}

void Lowering::prepare(Operand& operand, const Format& weights) {
  const bool is_integer = weights.is_integer();
  const int largest_code = is_integer ? arithmetic::largest_code(weights.coding) : 0;
  if (std::exchange(operand.largest_code, largest_code) == largest_code) return;
  const int padded = round_up(operand.columns, kPaddedColumns);
  const size_t chunks = size_t(operand.batches) * (operand.batch_tokens / 8) * (padded / 32);
  const row::Prepare op{.x = operand.x,
                        .chunks = use(Area::activations, chunks * (is_integer ? sizeof(CodeChunk)
                                                                              : sizeof(HalfChunk))),
                        .places = {operand.experts > 0 ? sorting(operand).places.address : 0},
                        .slots = operand.slots,
                        .columns = operand.columns,
                        .batch_tokens = operand.batch_tokens,
                        .largest_code = largest_code};
  const bool keeps_columns = operand.x.width == operand.slots * padded;
  list_.add(op, {.threads = operand.slots * padded / 8,
                 .makes = {.width = 1},
                 .follows = keeps_columns ? operand.x : Values()});
}

MatmulArguments::Matrix Lowering::matrix_of(const Product& product, int block_rows) {
  const Bank& bank = product.bank;
  const int rows = bank[0]->matrix.rows();
  const PackedBank packed =
      resources_.banks != nullptr ? resources_.banks->at(bank[0]) : PackedBank();
  const bool has_bias =
      std::ranges::any_of(bank, [](const Weights* one) { return !one->bias.empty(); });
  const auto bias =
      resources_.constants.table<float>(&bank[0]->bias, 0, has_bias ? bank.size() * rows : 0, [&] {
        std::vector<float> all(bank.size() * rows);
        for (size_t i = 0; i < bank.size(); ++i) std::ranges::copy(bank[i]->bias, &all[i * rows]);
        return all;
      });
  return {packed.tiles,
          packed.factors,
          bias,
          product.out,
          product.residual,
          rows,
          divide_up(rows, block_rows)};
}

// The products have one layout.
void Lowering::multiply(Operand& operand, std::span<const Product> products) {
  const Weights* first = products[0].bank[0];
  prepare(operand, *first->matrix.format);
  const bool is_wide = operand.batch_tokens == kWideTokens;
  const int warp_rows = is_wide ? 2 * kTileRows : kTileRows;
  const int k_blocks = k_blocks_of(first->matrix);
  int64_t whole_blocks = 0;
  for (const Product& product : products) {
    whole_blocks += divide_up(product.bank[0]->matrix.rows(), kSegments * warp_rows);
  }
  // Split-K makes work for more warps. Decode always needs it, to keep memory busy.
  const bool splits = is_wide ? whole_blocks * operand.batches < resources_.multiprocessors
                              : k_blocks > kSegments / 4;
  MatmulArguments arguments{
      .step = step(),
      .domain = domain_,
      .activations = resources_.areas[size_t(Area::activations)],
      .grid = resources_.banks != nullptr ? resources_.banks->at(first).grid : 0,
      .k_blocks = k_blocks,
      .chunks = round_up(operand.columns, kPaddedColumns) / 32,
      .batches = operand.batches,
      .splits = splits,
      .slots = operand.slots};
  if (operand.experts > 0) {
    const row::SortByExpert order = sorting(operand);
    arguments.experts = {order.batches.address};
    arguments.pairs = {order.pairs.address};
  }
  int blocks = 0;
  for (size_t i = 0; i < products.size(); ++i) {
    arguments.matrices[i] = matrix_of(products[i], splits ? warp_rows : kSegments * warp_rows);
    blocks += arguments.matrices[i].blocks;
  }
  list_.add(make_launch(is_wide ? Kernel::wide_matmul : Kernel::narrow_matmul,
                        blocks * operand.batches, kMatmulThreads, arguments,
                        layout_index(*first->matrix.format)));
}

void Lowering::add_terms(const Operand& operand, const Product& product) {
  using Term = row::AddLowRank::Term;
  Constants& constants = resources_.constants;
  std::vector<Term> terms;
  for (size_t expert = 0; expert < product.bank.size(); ++expert) {
    for (const LowRank& term : product.bank[expert]->terms) {
      check_limit("ranks in an adapter", term.down.rows(), row::kMostRanks);
      terms.push_back({constants.table<float>(&term.down, 0, term.down.weights(),
                                              [&] { return term.down.decode(); }),
                       constants.table<float>(&term.up, 0, term.up.weights(),
                                              [&] { return term.up.transposed().decode(); }),
                       term.down.rows(), int(expert), term.adapter, term.factor});
    }
  }
  if (terms.empty()) return;
  const auto table =
      constants.table<Term>(&product.bank[0]->terms, 0, terms.size(), [&] { return terms; });
  list_.add(row::AddLowRank{operand.x, operand.choices, product.out, table, int(terms.size()),
                            operand.slots, operand.columns},
            {std::max(operand.columns, product.out.width)});
}

}  // namespace puna::cuda
