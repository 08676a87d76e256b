#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/portable_math.h"

// The constants of the arithmetic rule (docs/architecture.md), which every back end shares.
// Changing one changes the bits of every result.
namespace puna::arithmetic {

// Activations meet integer weights as whole numbers up to this, with one scale for each chunk.
inline constexpr int kChunk = 32;
inline constexpr float kLargestCode = 127;
// A chunk with a smaller scale counts as zero, since the inverse could overflow.
inline constexpr float kSmallestScale = 0x1p-126F;

// Norms and softmax add element i to lane i % kLanes, and then fold the lanes in halves.
inline constexpr int kLanes = 16;

inline float fold_lanes(std::array<float, kLanes> lanes) {
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// Attention takes a softmax of each run of this many cells, counted from cell 0, and merges the
// runs in order.
inline constexpr int kSegmentCells = 256;

// exp(x) is 2^n * exp(r), with n whole and |r| <= ln(2) / 2, and exp(r) from its Taylor series.
inline constexpr float kExpLowest = -87;  // below it, the result is 0
inline constexpr float kExpHighest = 88;  // above it, the result stays there
inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kRounder = 0x1.8p23F;  // adding it leaves n in the low bits
inline constexpr float kLn2High = 0.693145751953125F;
inline constexpr float kLn2Low = 1.42860682e-6F;
inline constexpr std::array<float, 7> kExpSeries = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6,
                                                    1.0F / 2,   1.0F,       1.0F};

// The angle is rounded to single precision first, as it is in transformers.
inline void rope_angles(int position, std::span<const float> frequencies, float* out) {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const auto [sin, cos] = portable::sin_cos(float(position) * frequencies[i]);
    out[i] = float(cos);
    out[frequencies.size() + i] = float(sin);
  }
}

}  // namespace puna::arithmetic
