#include "quantize/encoder.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "quant/packing.h"

namespace puna {
namespace {

// Of each column's own variance, and of the mean, added to it. Without this the rounding fits its
// sample and its kind of text so well that it is worse than none on others. The mean's share grows
// with the columns for each token.
constexpr float kOwnDamping = 0.05F;
constexpr float kCommonDamping = 0.5F;
constexpr int kFeedbackColumns = 128;

// With a mean of about 1, and none so small that its column would count for nothing.
std::vector<float> normalised(std::span<const float> importance) {
  const double mean =
      std::accumulate(importance.begin(), importance.end(), 0.0) / double(importance.size());
  std::vector<float> all(round_up<size_t>(importance.size(), kStretch), 1);
  for (size_t i = 0; mean > 0 && i < importance.size(); ++i)
    all[i] = float(importance[i] / mean) + 1e-4F;
  return all;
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

Feedback::Feedback(std::span<const float> covariance, int size, float tokens, int unit,
                   Dense& dense)
    : factor_(covariance.size()) {
  const auto at = [&](size_t i, size_t j) {
    return covariance[std::max(i, j) * size + std::min(i, j)];
  };
  std::vector<std::pair<double, int>> runs(size / unit);
  double mean = 0;
  for (int i = 0; i < size; ++i) {
    runs[i / unit] = {runs[i / unit].first + at(i, i), i / unit};
    mean += at(i, i) / double(size);
  }
  std::ranges::sort(runs);
  for (int i = 0; i < size; ++i) order_.push_back(runs[i / unit].second * unit + i % unit);
  const Matrix square = factor();
  const auto inverse_mean = float(mean > 1e-30 ? 1 / mean : 0);
  dense.threads().run(size, [&](int i, int /*thread*/) {
    for (int j = 0; j <= i; ++j) square.row(i)[j] = at(order_[i], order_[j]) * inverse_mean;
    square.row(i)[i] += kOwnDamping * square.row(i)[i] + kCommonDamping + float(size) / tokens;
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
  for (size_t first = 0; first < values.size(); first += kStretch) {
    const size_t count = std::min<size_t>(kStretch, values.size() - first);
    const float* own = &values[first];
    float padded[kStretch];
    if (count < kStretch) {
      std::fill(std::copy_n(own, count, padded), padded + kStretch, 0.0F);
      own = padded;
    }
    const float* weights = importance.empty() ? nullptr : &importance[first];
    Block* const stretch = blocks + first / format_.block_weights;
    rounder_->fit(own, weights, stretch);
    if (rounds) rounder_->round_stretch(own, weights, stretch);
  }
}

// With errors E and the factor L, the loss is the sum of the squares of E L. Its column j has only
// the errors from j on, so each column in turn is rounded towards what makes its own square zero.
double Encoder::round_with_feedback(const Matrix& values, const Feedback& feedback, Dense& dense,
                                    Block* blocks) const {
  const int columns = values.width;
  const int unit = rounder_->unit();
  const int block_size = format_.block_weights;
  const size_t row_blocks = round_up(columns, kStretch) / block_size;
  const Matrix factor = feedback.factor();
  // For a column that is done, its error; for the others, the errors so far times the factor.
  std::vector<float> memory(size_t(values.rows) * columns);
  const Matrix state{memory.data(), values.rows, columns, size_t(columns)};
  std::vector<double> losses(values.rows);
  for (int end = columns; end > 0; end -= kFeedbackColumns) {
    const int first = std::max(0, end - kFeedbackColumns);
    dense.threads().run(values.rows, [&](int row, int /*thread*/) {
      float* const own = state.row(row);
      for (int start = end - unit; start >= first; start -= unit) {
        const int column = feedback.order()[start];
        const float* exact = values.row(row) + column;
        float targets[8];
        float weights[8] = {};
        float decoded[8];
        for (int i = unit - 1; i >= 0; --i) {
          const float* across = factor.row(start + i) + start;
          float pull = own[start + i];
          for (int j = i + 1; j < unit; ++j) pull -= (targets[j] - exact[j]) * across[j];
          targets[i] = exact[i] + pull / across[i];
          for (int j = 0; j <= i; ++j) weights[i] += across[j] * across[j];
        }
        rounder_->round(targets, weights, column % block_size, unit,
                        blocks[row * row_blocks + column / block_size], decoded);
        for (int i = 0; i < unit; ++i) {
          float left = own[start + i];
          for (int j = i; j < unit; ++j)
            left += (exact[j] - decoded[j]) * factor.row(start + i)[start + j];
          losses[row] += double(left) * left;
          const float error = own[start + i] = exact[i] - decoded[i];
          const float* __restrict across = factor.row(start + i);
          for (int j = first; j < start; ++j) own[j] += error * across[j];
        }
      }
    });
    if (first == 0) break;
    dense.add_products(state.part(0, state.rows, 0, first), 1,
                       state.part(0, state.rows, first, end - first),
                       factor.part(0, first, first, end - first));
  }
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

void Encoder::pack_row(const Block* blocks, int columns, uint8_t* out) const {
  const Pack pack = packer_of(format_);
  std::fill_n(out, format_.bytes_for(columns), 0);
  for (int i = 0; i < columns / format_.block_weights; ++i)
    pack(blocks[i], out + size_t(i) * format_.block_bytes);
}

double Encoder::encode(const Matrix& values, std::span<const float> importance,
                       const Feedback* feedback, Dense& dense, uint8_t* out) const {
  const size_t row_bytes = format_.bytes_for(values.width);
  ThreadPool& threads = dense.threads();
  if (!rounder_) {
    threads.run(values.rows, [&](int row, int /*thread*/) {
      if (&format_ != &kF32) return format_.encode(values[row], out + row * row_bytes);
      std::memcpy(out + row * row_bytes, values.row(row), row_bytes);
    });
    return 0;
  }
  const std::vector<float> weights = normalised(importance);
  const size_t row_blocks = round_up(values.width, kStretch) / format_.block_weights;
  std::vector<Block> blocks(row_blocks * (feedback ? values.rows : threads.size()));
  threads.run(values.rows, [&](int row, int thread) {
    Block* const own = &blocks[row_blocks * (feedback ? row : thread)];
    fit_row(values[row], weights, feedback == nullptr, own);
    if (feedback == nullptr) pack_row(own, values.width, out + row * row_bytes);
  });
  if (feedback == nullptr) return 0;
  const double loss = round_with_feedback(values, *feedback, dense, blocks.data());
  threads.run(values.rows, [&](int row, int /*thread*/) {
    pack_row(&blocks[row_blocks * row], values.width, out + row * row_bytes);
  });
  return loss;
}

}  // namespace puna
