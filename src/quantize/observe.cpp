#include "quantize/observe.h"

#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/error.h"
#include "plan/passes.h"

namespace puna {
namespace {

// Tokens in a step. Every input that is watched stays in memory for the whole step.
constexpr int kStepTokens = 256;
constexpr int kStepTokensForSquares = 64;

// The model cut off at the last site, with the sites' inputs, concatenated, as its result.
RecordedModel showing_inputs(const RecordedModel& model, std::span<const InputSite> sites) {
  RecordedModel cut = model;
  Plan& plan = cut.plan;
  Entry& entry = plan.entries.at(Role::main);
  Rearrange joined;
  std::vector<ValueId> inputs;
  int width = 0;
  size_t end = 0;
  for (const InputSite& site : sites) {
    const std::vector<ValueId>& own = entry.ops[site.op].inputs;
    for (const ValueId input : std::span(own).first(site.has_experts ? own.size() : 1)) {
      joined.runs.push_back({int(inputs.size()), 0, plan.values[input].width});
      inputs.push_back(input);
      width += plan.values[input].width;
    }
    end = std::max(end, site.op);
  }
  entry.ops.resize(end);
  entry.result = ValueId(plan.values.size());
  // Every token's output is wanted, so the two kinds of rows are the same.
  plan.values.push_back({.width = width, .rows = Rows::outputs});
  entry.ops.push_back({std::move(joined), std::move(inputs), entry.result});
  for (ValueLayout& value : plan.values) {
    if (value.owner == kNoValue) value.offset = 0;
  }
  assign_buffers(plan, entry);
  return cut;
}

// Each token's sum of squares.
std::vector<double> sizes_of(const Matrix& inputs) {
  std::vector<double> sizes(inputs.rows);
  for (int row = 0; row < inputs.rows; ++row)
    sizes[row] = std::inner_product(inputs[row].begin(), inputs[row].end(), inputs.row(row), 1e-30);
  return sizes;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// An attention sink, such as the first token, has a small input that is mostly in one column. An
// error there reaches every later token, so that column counts as much as many ordinary tokens.
void stress_sinks(const Matrix& inputs, std::span<const double> sizes, double median,
                  std::span<float> squares) {
  constexpr double kSinkTokens = 128;
  for (int row = 0; row < inputs.rows; ++row) {
    for (int i = 0; sizes[row] < median / 2 && i < inputs.width; ++i) {
      if (inputs.row(row)[i] * inputs.row(row)[i] > sizes[row] / 2)
        squares[i] += float(kSinkTokens * median);
    }
  }
}

// Adds each column's extra squared error from rounding inputs in long blocks rather than short. It
// assumes uniform rounding noise, but no more than the value itself.
void add_input_errors(const Matrix& by_column, ThreadPool& threads, std::span<float> errors) {
  constexpr int kShortBlock = 32;
  constexpr float kShareLost = 1.0F / (12 * 127 * 127);  // of the block's largest square
  const int tokens = by_column.width;
  const auto block_errors = [&](int first, int count) {
    std::vector<float> lost(tokens);
    for (int column = first; column < first + count; ++column) {
      const float* inputs = by_column.row(column);
      for (int i = 0; i < tokens; ++i)
        lost[i] = std::max(lost[i], kShareLost * inputs[i] * inputs[i]);
    }
    return lost;
  };
  threads.run(by_column.rows / kLongInputBlock, [&](int block, int /*thread*/) {
    const int first = block * kLongInputBlock;
    const std::vector<float> in_long = block_errors(first, kLongInputBlock);
    std::vector<float> in_short;
    for (int column = first; column < first + kLongInputBlock; ++column) {
      if (column % kShortBlock == 0) in_short = block_errors(column, kShortBlock);
      const float* inputs = by_column.row(column);
      float sum = 0;
      for (int i = 0; i < tokens; ++i) {
        const float square = inputs[i] * inputs[i];
        sum += std::min(square, in_long[i]) - std::min(square, in_short[i]);
      }
      errors[column] += sum;
    }
  });
}

// Accumulates the InputSums of one site.
class Tally {
 public:
  Tally(const Plan& plan, const InputSite& site, bool keeps_products)
      : op_(plan.entries.at(Role::main).ops[site.op]),
        bank_(std::get_if<ExpertLinear>(&op_.kind)),
        columns_(site.columns),
        input_width_(plan.values[op_.inputs[0]].width),
        has_choices_(bank_ != nullptr && op_.inputs.size() > 1),
        width_(input_width_ + (has_choices_ ? plan.values[op_.inputs[1]].width : 0)) {
    const size_t experts = bank_ ? bank_->experts.size() : 1;
    sums->counts.resize(experts);
    sums->squares.resize(experts * columns_);
    if (!keeps_products || bank_ != nullptr) return;
    sums->products.resize(triangle_size(columns_));
    sums->input_errors.resize(columns_);
  }

  int width() const { return width_; }

  void add(const Matrix& inputs, Dense& dense, std::vector<float>& scratch) {
    for (int row = 0; row < inputs.rows; ++row) {
      for (int slot = 0; slot < (bank_ ? bank_->slots : 1); ++slot) {
        const auto expert =
            size_t(has_choices_ ? inputs.row(row)[input_width_ + slot] : float(slot));
        const float* own = inputs.row(row) + slot * columns_ % input_width_;
        float* squares = &sums->squares[expert * columns_];
        for (int i = 0; i < columns_; ++i) squares[i] += own[i] * own[i];
        ++sums->counts[expert];
      }
    }
    if (sums->products.empty()) return;
    const std::vector<double> sizes = sizes_of(inputs);
    const double median = median_of(sizes);
    stress_sinks(inputs, sizes, median, sums->squares);
    // A few tokens have inputs thousands of times the usual size. They should not outweigh all the
    // others, but for the few columns that hold them.
    constexpr double kLargestRatio = 8;
    std::vector<float> shares(sizes.size());
    for (size_t row = 0; row < sizes.size(); ++row)
      shares[row] = float(std::sqrt(std::min(1.0, kLargestRatio * median / sizes[row])));
    scratch.resize(size_t(columns_) * inputs.rows);
    const Matrix by_column{scratch.data(), columns_, inputs.rows, size_t(inputs.rows)};
    constexpr int kTile = 16;
    dense.threads().run(divide_up(columns_, kTile), [&](int tile, int /*thread*/) {
      for (int row = 0; row < inputs.rows; ++row) {
        for (int i = tile * kTile; i < std::min(columns_, (tile + 1) * kTile); ++i)
          by_column.row(i)[row] = shares[row] * inputs.row(row)[i];
      }
    });
    dense.add_to_triangle(sums->products, by_column);
    add_input_errors(by_column, dense.threads(), sums->input_errors);
  }

  std::shared_ptr<InputSums> sums = std::make_shared<InputSums>();

 private:
  const Op& op_;
  const ExpertLinear* bank_;
  int columns_;
  int input_width_;
  bool has_choices_;
  int width_;
};

}  // namespace

std::vector<InputSite> sites_of(const RecordedModel& model, const Checkpoint& checkpoint) {
  const std::vector<Op>& ops = model.plan.entries.at(Role::main).ops;
  std::vector<InputSite> sites;
  std::map<ValueId, size_t> by_input;
  std::set<std::string> seen;
  for (size_t index = 0; index < ops.size(); ++index) {
    const auto* bank = std::get_if<ExpertLinear>(&ops[index].kind);
    const Linear* linear = bank ? bank->experts.data() : std::get_if<Linear>(&ops[index].kind);
    if (linear == nullptr) continue;
    const size_t at = bank ? sites.size()
                           : by_input.try_emplace(ops[index].inputs[0], sites.size()).first->second;
    if (at == sites.size())
      sites.push_back({index, {}, linear->weights.matrix.columns(), bank != nullptr});
    sites[at].op = index;
    for (const Weights* weights : {&linear->weights, linear->gate ? &*linear->gate : nullptr}) {
      const auto stored =
          weights ? checkpoint.tensors.find(weights->matrix.name) : checkpoint.tensors.end();
      if (stored != checkpoint.tensors.end() && stored->second.columns() == sites[at].columns &&
          seen.insert(stored->first).second) {
        sites[at].tensors.push_back(stored->first);
      }
    }
  }
  std::erase_if(sites, [](const InputSite& site) { return site.tensors.empty(); });
  return sites;
}

TensorInputs observe(const RecordedModel& model, std::span<const InputSite> sites,
                     const Chunks& chunks, bool keeps_products, ContextOptions options,
                     const std::function<void(double)>& advance) {
  const RecordedModel cut = showing_inputs(model, sites);
  if (options.batch_size == 0)
    options.batch_size = keeps_products ? kStepTokens : kStepTokensForSquares;
  Context context(cut, options);
  Dense dense(context.pool());
  std::vector<Tally> tallies;
  for (const InputSite& site : sites) tallies.emplace_back(model.plan, site, keeps_products);

  std::vector<float> rows;
  std::vector<float> scratch;
  const int width = cut.plan.result_width();
  rows.reserve(keeps_products ? chunks[0].size() * width : 0);
  const auto add_rows = [&] {
    float* next = rows.data();
    for (Tally& tally : tallies) {
      tally.add({std::exchange(next, next + tally.width()), int(rows.size() / width), tally.width(),
                 size_t(width)},
                dense, scratch);
    }
    rows.clear();
  };
  for (size_t index = 0; index < chunks.size(); ++index) {
    Sequence sequence = context.new_sequence();
    const Feed feed{&sequence, chunks[index], int(chunks[index].size())};
    context.decode({&feed, 1}, [&](size_t /*feed*/, std::span<const float> row) {
      rows.insert(rows.end(), row.begin(), row.end());
      if (!keeps_products) add_rows();
    });
    if (keeps_products) add_rows();
    advance(double(index + 1) / double(chunks.size()));
  }

  TensorInputs inputs;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (!std::ranges::all_of(tallies[i].sums->squares,
                             [](float sum) { return std::isfinite(sum); })) {
      fail("the input of tensor {} is not finite: the weights before it are damaged, or overflow",
           quote(sites[i].tensors[0]));
    }
    for (const std::string& name : sites[i].tensors) inputs[name] = tallies[i].sums;
  }
  return inputs;
}

}  // namespace puna
