#include "quantize/rounding/encoder.h"

#include <numeric>

#include "base/error.h"
#include "weights/quant/packing.h"

namespace puna {
namespace {

// Damping of the Hessian's diagonal: shares of each column's own variance, and of the median. With
// less, the rounding overfits its sample and is worse than no feedback on other text. The first
// share grows with the ratio of columns to tokens.
constexpr float kOwnDamping = 1.5F;
constexpr float kCommonDamping = 0.5F;
constexpr int kFeedbackColumns = 128;

// Scales importance to a mean of about 1, with a floor so that every column counts.
std::vector<float> normalised(std::span<const float> importance) {
  const double mean =
      std::accumulate(importance.begin(), importance.end(), 0.0) / double(importance.size());
  std::vector<float> all(round_up<size_t>(importance.size(), kSuperBlock), 1);
  for (size_t i = 0; mean > 0 && i < importance.size(); ++i)
    all[i] = float(importance[i] / mean) + 1e-4F;
  return all;
}

size_t blocks_in_row(const Format& format, int columns) {
  return round_up(columns, kSuperBlock) / format.block_weights;
}

// Orders the groups by their summed importance, and the units likewise within each group.
std::vector<int> by_rising_importance(std::span<const float> squares, Runs runs) {
  std::vector<double> groups(squares.size() / runs.group);
  std::vector<double> units(squares.size() / runs.unit);
  std::vector<int> order;
  for (int i = 0; i < std::ssize(squares); ++i) {
    groups[i / runs.group] += squares[i];
    units[i / runs.unit] += squares[i];
    order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int i) {
    return std::tuple(groups[i / runs.group], i / runs.group, units[i / runs.unit], i);
  });
  return order;
}

// What a column's error costs, once those of other units have been made up for.
float cost_of(const Matrix& factor, int column, int unit) {
  const float* first = factor.row(column) + column / unit * unit;
  return std::inner_product(first, first + column % unit + 1, first, 0.0F);
}

// Back substitution: turns the accumulated errors on some columns into the moves that cancel them.
void solve_moves(const Matrix& factor, int first, std::span<float> pulls) {
  for (int i = int(pulls.size()) - 1; i >= 0; --i) {
    const float* across = factor.row(first + i) + first;
    const float move = pulls[i] /= across[i];
    for (int j = 0; j < i; ++j) pulls[j] -= move * across[j];
  }
}

}  // namespace

bool are_within(std::span<const float> values, float limit) {
  int32_t signs = 0;
  for (const float value : values)
    signs |= std::bit_cast<int32_t>(limit) - (std::bit_cast<int32_t>(value) & INT32_MAX);
  return signs >= 0;
}

bool can_encode(const Format& format) {
  return packer_of(format) != nullptr || &format == &kF32 || &format == &kF16 || &format == &kBF16;
}

Feedback::Feedback(std::span<const float> covariance, std::span<const float> squares, float tokens,
                   Runs runs, Dense& dense)
    : order_(by_rising_importance(squares, runs)), factor_(squares.size() * squares.size()) {
  const auto at = [&](size_t i, size_t j) {
    return covariance[triangle_size(std::max(i, j)) + std::min(i, j)];
  };
  const int size = int(squares.size());
  // Not the mean, since a few columns may have most of it.
  std::vector<float> sorted(squares.begin(), squares.end());
  std::ranges::sort(sorted);
  const float usual = std::max(sorted[size / 2], 1e-10F * sorted.back());
  const float inverse = usual > 1e-30F ? 1 / usual : 0;
  const float own_damping = kOwnDamping + float(size) / tokens;
  const Matrix square = factor();
  dense.threads().run(size, [&](int i, int /*thread*/) {
    float* const row = square.row(i);
    for (int j = 0; j <= i; ++j) row[j] = at(order_[i], order_[j]) * inverse;
    row[i] = squares[order_[i]] * inverse + own_damping * row[i] + kCommonDamping;
  });
  PUNA_ASSERT(dense.factorise(square));  // the damping sees to that
  constexpr int kTile = 16;
  dense.threads().run(divide_up(size, kTile), [&](int tile, int /*thread*/) {
    for (int i = tile * kTile; i < size; ++i) {
      for (int j = tile * kTile; j < std::min(i, (tile + 1) * kTile); ++j)
        square.row(j)[i] = square.row(i)[j];
    }
  });
}

Encoder::Encoder(const Format& format) : format_(format) {
  PUNA_ASSERT(can_encode(format));
  if (format.is_integer()) {
    rounder_ = format.coding.grid.span > 0 ? make_grid_rounder(format) : make_level_rounder(format);
  }
}

void Encoder::fit_row(std::span<float> values, std::span<const float> importance, bool rounds,
                      Block* blocks) const {
  if (!are_within(values, Rounder::kLargestWeight)) {
    for (float& value : values)
      value = std::clamp(value, -Rounder::kLargestWeight, Rounder::kLargestWeight);
  }
  for (size_t first = 0; first < values.size(); first += kSuperBlock) {
    const size_t count = std::min<size_t>(kSuperBlock, values.size() - first);
    const float* own = &values[first];
    float padded[kSuperBlock];
    if (count < kSuperBlock) {
      std::fill(std::copy_n(own, count, padded), padded + kSuperBlock, 0.0F);
      own = padded;
    }
    const float* weights = importance.empty() ? nullptr : &importance[first];
    Block* const super_block = blocks + first / format_.block_weights;
    if (rounds) {
      rounder_->round_super_block(own, weights, super_block);
    } else {
      rounder_->fit_shared(own, weights, super_block);
    }
  }
}

// Picks a group's scale just before rounding it, to suit the values as feedback has moved them.
void Encoder::fit_group(const Matrix& values, const Matrix& state, const Feedback& feedback,
                        int first, Block* blocks) const {
  const auto [size, unit] = runs();
  const Matrix factor = feedback.factor();
  const int* const order = &feedback.order()[first];
  const int start = order[0] / size * size;
  GroupOfRows group{start % format_.block_weights / size, values.rows};
  float costs[32];
  for (int i = 0; i < size; ++i) costs[order[i] - start] = cost_of(factor, first + i, unit);
  for (int row = 0; row < values.rows; ++row) {
    float moves[32];
    std::copy_n(state.row(row) + first, size, moves);
    solve_moves(factor, first, {moves, size_t(size)});
    for (int i = 0; i < size; ++i)
      group.values[row * size + order[i] - start] = values.row(row)[order[i]] + moves[i];
    std::copy_n(costs, size, &group.importance[size_t(row) * size]);
    group.blocks[row] =
        &blocks[row * blocks_in_row(format_, values.width) + start / format_.block_weights];
  }
  rounder_->fit_group(group);
}

// Rounds one unit of one row, and feeds its errors back to the columns from `first` to `start`.
void Encoder::round_unit(const float* values, float* state, const Feedback& feedback, int start,
                         int first, Block* blocks) const {
  const int unit = rounder_->unit();
  const Matrix factor = feedback.factor();
  const int column = feedback.order()[start];
  float targets[8];
  float costs[8];
  float decoded[8];
  for (int i = 0; i < unit; ++i) targets[i] = state[start + i];
  solve_moves(factor, start, {targets, size_t(unit)});
  for (int i = 0; i < unit; ++i) {
    targets[i] += values[column + i];
    costs[i] = unit > 1 ? cost_of(factor, start + i, unit) : 1;
  }
  rounder_->round(targets, costs, column % format_.block_weights, unit,
                  blocks[column / format_.block_weights], decoded);
  for (int i = 0; i < unit; ++i) {
    const float error = state[start + i] = values[column + i] - decoded[i];
    const float* __restrict across = factor.row(start + i);
    for (int j = first; j < start; ++j) state[j] += error * across[j];
  }
}

// With errors E and the factor L, the loss is the sum of the squares of E L. Its column j has only
// the errors from j on, so each column in turn is rounded towards what makes its own square zero.
void Encoder::round_with_feedback(const Matrix& values, const Feedback& feedback, Dense& dense,
                                  Block* blocks) const {
  const int columns = values.width;
  const Runs run = runs();
  const int tile = kSuperBlock / run.group;
  const size_t row_blocks = blocks_in_row(format_, columns);
  // For a column that is done, its error; for the others, the errors so far times the factor.
  std::vector<float> memory(size_t(values.rows) * columns);
  const Matrix state{memory.data(), values.rows, columns, size_t(columns)};
  for (int end = columns; end > 0; end -= kFeedbackColumns) {
    const int first = std::max(0, end - kFeedbackColumns);
    dense.threads().run(divide_up(values.rows, tile), [&](int item, int /*thread*/) {
      const int top = item * tile;
      const int rows = std::min(tile, values.rows - top);
      for (int group = end - run.group; group >= first; group -= run.group) {
        fit_group(values.part(top, rows, 0, columns), state.part(top, rows, 0, columns), feedback,
                  group, blocks + top * row_blocks);
        for (int start = group + run.group - run.unit; start >= group; start -= run.unit) {
          for (int row = top; row < top + rows; ++row)
            round_unit(values.row(row), state.row(row), feedback, start, first,
                       blocks + row * row_blocks);
        }
      }
    });
    if (first == 0) break;
    dense.add_products(state.part(0, state.rows, 0, first),
                       state.part(0, state.rows, first, end - first),
                       feedback.factor().part(0, first, first, end - first));
  }
}

void Encoder::pack_row(const Block* blocks, int columns, uint8_t* out) const {
  const Pack pack = packer_of(format_);
  std::fill_n(out, format_.bytes_for(columns), 0);
  for (int i = 0; i < columns / format_.block_weights; ++i)
    pack(blocks[i], out + size_t(i) * format_.block_bytes);
}

void Encoder::encode(const Matrix& values, std::span<const float> importance,
                     const Feedback* feedback, Dense& dense, uint8_t* out) const {
  const size_t row_bytes = format_.bytes_for(values.width);
  ThreadPool& threads = dense.threads();
  if (!rounder_) {
    return threads.run(values.rows, [&](int row, int /*thread*/) {
      if (&format_ != &kF32) return format_.encode(values[row], out + row * row_bytes);
      std::memcpy(out + row * row_bytes, values.row(row), row_bytes);
    });
  }
  const std::vector<float> weights = normalised(importance);
  const size_t row_blocks = blocks_in_row(format_, values.width);
  std::vector<Block> blocks(row_blocks * (feedback ? values.rows : threads.size()));
  threads.run(values.rows, [&](int row, int thread) {
    Block* const own = &blocks[row_blocks * (feedback ? row : thread)];
    fit_row(values[row], weights, feedback == nullptr, own);
    if (feedback == nullptr) pack_row(own, values.width, out + row * row_bytes);
  });
  if (feedback == nullptr) return;
  round_with_feedback(values, *feedback, dense, blocks.data());
  threads.run(values.rows, [&](int row, int /*thread*/) {
    pack_row(&blocks[row_blocks * row], values.width, out + row * row_bytes);
  });
}

}  // namespace puna
