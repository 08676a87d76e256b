#pragma once

#include <array>
#include <cmath>

#include "weights/quant/coding.h"
#include "weights/quant/half.h"

// The constants of the arithmetic rule (docs/dev/architecture.md), which every back end shares.
// Changing one changes the bits of every result.
namespace puna::arithmetic {

// Activations meet integer weights as whole numbers, with one scale for each chunk.
inline constexpr int kChunk = 32;

// The largest of those numbers. Against small weights it leaves room for a weight in the same byte,
// so that kernels can trade multiplications for additions (Winograd's inner product).
constexpr int largest_code(const Coding& coding) {
  const int levels = coding.highest_level() + 1;
  return levels <= 16 ? 120 : levels <= 32 ? 112 : 127;
}

// A chunk with a smaller scale counts as zero, since the inverse could overflow.
inline constexpr float kSmallestScale = 0x1p-126F;

// In a product of BF16 weights and activations, a smaller operand counts as zero. So no sum is ever
// denormal, which BF16 dot instructions would flush and FMAs would not.
inline constexpr float kSmallestBFloat = 0x1p-55F;

inline float bfloat_operand(float x) {
  const float rounded = widen(to_bfloat(x));
  return std::abs(rounded) < kSmallestBFloat ? 0 : rounded;
}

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

}  // namespace puna::arithmetic
