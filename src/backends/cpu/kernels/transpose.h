#pragma once

#include "backends/cpu/kernels/basics.h"

// Turns rows, as a file or the arena has them, into vectors whose lanes are rows.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kPieceBytes = 16;

template <bool kHigh, int kStep>
constexpr int interleaved_lane(int lane) {
  const int pair = lane / 4 * 4 + (kHigh ? 2 : 0);
  return pair + (kStep == 1 ? lane % 4 / 2 : lane % 2) + lane / kStep % 2 * kWidth;
}

// Within each four lanes, the low or the high two of `a` and of `b`, by turns of `kStep` lanes.
template <bool kHigh, int kStep>
PUNA_INLINE U32 interleave(U32 a, U32 b) {
  return shuffle<interleaved_lane<kHigh, kStep>>(a, b);
}

// The same place in each of kWidth rows.
struct FileRows {
  const uint8_t* first;
  size_t stride;

  // Lane r of words[i] is word i of the `size` bytes at `at` in row r. It reads a piece at least.
  PUNA_INLINE void read(int at, int size, U32* words) const {
    PUNA_UNROLL
    for (int piece = 0; piece < divide_up(size, kPieceBytes); ++piece) {
      const int start = std::max(0, std::min(piece * kPieceBytes, size - kPieceBytes));
      U32 rows[4];
      PUNA_UNROLL
      for (int i = 0; i < 4; ++i) {
        rows[i] = load_pieces(first + at + start + i * stride, 4 * stride);
      }
      const U32 low[] = {interleave<false, 1>(rows[0], rows[1]),
                         interleave<false, 1>(rows[2], rows[3])};
      const U32 high[] = {interleave<true, 1>(rows[0], rows[1]),
                          interleave<true, 1>(rows[2], rows[3])};
      words[start / 4] = interleave<false, 2>(low[0], low[1]);
      words[start / 4 + 1] = interleave<true, 2>(low[0], low[1]);
      words[start / 4 + 2] = interleave<false, 2>(high[0], high[1]);
      words[start / 4 + 3] = interleave<true, 2>(high[0], high[1]);
    }
  }
};

// Of two vectors' runs of kRun lanes, the even or the odd ones, by turns.
template <int kRun, bool kOdd>
constexpr int run_lane(int lane) {
  return (lane & ~kRun) + (kOdd ? kRun : 0) + ((lane & kRun) != 0 ? kWidth : 0);
}

template <int kRun = kWidth / 2>
PUNA_INLINE void transpose(F32 (&x)[kWidth]) {
  PUNA_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    if ((i & kRun) != 0) continue;
    const F32 even = shuffle<run_lane<kRun, false>>(x[i], x[i + kRun]);
    x[i + kRun] = shuffle<run_lane<kRun, true>>(x[i], x[i + kRun]);
    x[i] = even;
  }
  if constexpr (kRun > 1) transpose<kRun / 2>(x);
}

enum class Reduction { sum, highest };

// Lane i of the result is the reduction of x[i]'s lanes. It overwrites `x`.
template <Reduction kReduction, int kRun = kWidth / 2>
PUNA_INLINE I32 reduce_each(I32 (&x)[kWidth]) {
  PUNA_UNROLL
  for (int i = 0; i < kRun; ++i) {
    const I32 even = shuffle<run_lane<kRun, false>>(x[i], x[i + kRun]);
    const I32 odd = shuffle<run_lane<kRun, true>>(x[i], x[i + kRun]);
    x[i] = kReduction == Reduction::sum ? even + odd : even > odd ? even : odd;
  }
  if constexpr (kRun > 1) return reduce_each<kReduction, kRun / 2>(x);
  return x[0];
}

// Stores the lowest bytes of each lane.
template <int kBytes>
PUNA_INLINE void store_lowest(void* to, U32 lanes) {
  if constexpr (kBytes == 1) {
    store(static_cast<int8_t*>(to), I32(lanes << 24) >> 24);
  } else if constexpr (kBytes == 2) {
    using U16 = uint16_t __attribute__((vector_size(sizeof(U32) / 2)));
    const U16 narrow = __builtin_convertvector(lanes, U16);
    std::memcpy(to, &narrow, sizeof narrow);
  } else {
    std::memcpy(to, &lanes, sizeof lanes);
  }
}

}  // namespace puna::cpu::PUNA_ISA
