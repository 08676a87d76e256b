#pragma once

#include <array>

// The constants of the arithmetic rule (docs/dev/architecture.md), which every back end shares.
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

}  // namespace puna::arithmetic
