#include "backends/reference/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "plan/arithmetic.h"

namespace puna::reference {

using namespace arithmetic;

float exp(float x) {
  if (x < kExpLowest) return 0;
  if (x > kExpHighest) x = kExpHighest;
  const float rounded = std::fma(x, kLog2E, kRounder);
  const float twos = rounded - kRounder;
  const float rest = std::fma(twos, -kLn2Low, std::fma(twos, -kLn2High, x));
  float sum = kExpSeries[0];
  for (size_t i = 1; i < kExpSeries.size(); ++i) sum = std::fma(sum, rest, kExpSeries[i]);
  return sum * std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
}

float silu(float x) { return x / (1 + exp(-x)); }

void rms_norm(Row x, Row gain, float epsilon, float* out) {
  std::array<float, kLanes> squares{};
  for (size_t i = 0; i < x.size(); ++i) {
    squares[i % kLanes] = std::fma(x[i], x[i], squares[i % kLanes]);
  }
  const float scale = 1 / std::sqrt(fold_lanes(squares) / float(x.size()) + epsilon);
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i] * scale * gain[i];
}

void rope(Row head, Row angles, RopeStyle style, float* out) {
  std::copy(head.begin(), head.end(), out);
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const size_t a = style == RopeStyle::pairs ? 2 * i : i;
    const size_t b = style == RopeStyle::pairs ? 2 * i + 1 : pairs + i;
    const float cos = angles[i];
    const float sin = angles[pairs + i];
    out[a] = std::fma(head[a], cos, -head[b] * sin);
    out[b] = std::fma(head[b], cos, head[a] * sin);
  }
}

QuantizedRow quantize(Row x) {
  QuantizedRow row;
  for (size_t start = 0; start < x.size(); start += kChunk) {
    const Row chunk = x.subspan(start, kChunk);
    // Compared as bits, so that a NaN is the largest and reaches the result through the scale.
    uint32_t largest = 0;
    for (const float value : chunk) {
      largest = std::max(largest, std::bit_cast<uint32_t>(std::abs(value)));
    }
    const float scale = std::bit_cast<float>(largest) / kLargestCode;
    const bool usable = scale >= kSmallestScale && std::isfinite(scale);
    int sum = 0;
    for (const float value : chunk) {
      sum += row.codes.emplace_back(usable ? int8_t(std::nearbyint(value * (1 / scale))) : 0);
    }
    row.scales.push_back(scale);
    row.sums.push_back(scale * float(sum));
  }
  return row;
}

float dot(Row weights, Row x) {
  float sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum = std::fma(weights[i], x[i], sum);
  return sum;
}

float dot(Coding coding, std::span<const Block> weights, const QuantizedRow& x) {
  float sum = 0;
  size_t column = 0;
  for (const Block& block : weights) {
    for (int group = 0; group < coding.groups(); ++group) {
      const size_t chunk = column / kChunk;
      int whole = 0;
      for (int i = group * coding.group; i < (group + 1) * coding.group; ++i, ++column) {
        whole += (block.codes[i] - coding.zero) * x.codes[column];
      }
      sum = std::fma(float(whole), block.group_scale(coding, group) * x.scales[chunk], sum);
      if (coding.has_minimum)
        sum = std::fma(-block.group_minimum(coding, group), x.sums[chunk], sum);
    }
  }
  return sum;
}

void attend(Row query, float scale, const VisibleCells& cells, std::span<float> out) {
  std::fill(out.begin(), out.end(), 0.0F);
  float highest = -INFINITY;
  float total = 0;
  const int last = cells.first_cell + int(cells.keys.size());
  for (int begin = cells.first_cell, end = 0; begin < last; begin = end) {
    end = std::min(last, round_up(begin + 1, kSegmentCells));

    std::vector<float> scores;
    for (int cell = begin; cell < end; ++cell) {
      const Half* key = cells.keys[cell - cells.first_cell];
      float score = 0;
      for (size_t i = 0; i < query.size(); ++i)
        score = std::fma(widen(key[i]), query[i] * scale, score);
      scores.push_back(score);
    }
    const float segment_highest = *std::max_element(scores.begin(), scores.end());

    std::array<float, kLanes> lanes{};
    std::vector<float> mixed(out.size());
    for (int cell = begin; cell < end; ++cell) {
      const float weight = exp(scores[cell - begin] - segment_highest);
      lanes[cell % kLanes] += weight;
      const Half* value = cells.values[cell - cells.first_cell];
      for (size_t i = 0; i < out.size(); ++i)
        mixed[i] = std::fma(widen(value[i]), weight, mixed[i]);
    }

    const float merged_highest = std::max(highest, segment_highest);
    const float earlier = exp(highest - merged_highest);
    const float later = exp(segment_highest - merged_highest);
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::fma(out[i], earlier, mixed[i] * later);
    total = std::fma(total, earlier, fold_lanes(lanes) * later);
    highest = merged_highest;
  }
  for (float& value : out) value /= total;
}

}  // namespace puna::reference
