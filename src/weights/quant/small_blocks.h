#pragma once

#include "weights/quant/coding.h"

namespace puna {

// Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0 hold 32 weights: a scale; an offset, which is minus the minimum;
// the fifth bits in order; then 32 signed bytes, or 16 whose low nibbles come before their high
// ones.
template <Coding kCoding>
struct SmallBlock {
  static constexpr int kWeights = 32;
  static constexpr int kOffsetAt = 2;
  static constexpr int kFifthBitsAt = kCoding.has_minimum ? 4 : 2;
  static constexpr int kCodesAt = kFifthBitsAt + (kCoding.bits == 5 ? 4 : 0);
  static constexpr int kBytes = kCodesAt + (kCoding.bits == 8 ? 32 : 16);
};

}  // namespace puna
