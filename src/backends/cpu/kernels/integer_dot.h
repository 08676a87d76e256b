#pragma once

#include "backends/cpu/kernels/basics.h"

// Quantized activations, and their exact integer sums with a group of codes.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kIntegerSlab = 512;
inline constexpr int kSlabChunks = kIntegerSlab / kChunk;

struct ActivationChunk {
  int8_t codes[kChunk];
  float scale;
  float sum;
  // What each group's sum starts from. It takes off the zero point, at no cost in the inner loop.
  int32_t seeds[2];
};

// Without a byte dot product, a group adds up in two 16-bit sums. They may wrap on the way, but the
// seed centres the codes, so that they end in range. Eight bits are too many for that.
template <Coding kCoding>
struct GroupDot {
  static constexpr int kBits = kCoding.value_bits();
  static constexpr bool kInPairs = !kHasByteDot && kBits < 8;
  static constexpr bool kWithSigns = !kHasByteDot && kBits == 8;
  static constexpr int kCentre = kInPairs && kBits > 4 ? 1 << (kBits - 1) : kCoding.zero;
  static constexpr bool kSeeded = kCentre != 0 && !kWithSigns;
  // Where the centre is not the zero point, the second seed makes up the difference.
  static constexpr bool kCorrected = kCentre != kCoding.zero;
  static_assert(!kCorrected || kCoding.group == kChunk);
  static_assert(!kWithSigns || kCoding.zero == 128);
  static_assert(!kInPairs ||
                kCoding.group / 2 * std::max(kCentre, (1 << kBits) - 1 - kCentre) * 127 <=
                    INT16_MAX);

  // `codes` is a group's activations, added lane by lane.
  PUNA_INLINE static int32_t seed(I32 codes) {
    if constexpr (kInPairs) {
      // The second sum takes the last two of every four activations. One reduction finds both.
      const int32_t both = sum_lanes(I32(U32(codes) << U32((lane_numbers() & 2) * 8)));
      const auto first = int16_t(both);
      const int32_t second = (both - first) >> 16;
      return int32_t(uint16_t(-kCentre * first) | uint32_t(-kCentre * second) << 16);
    } else {
      return -kCentre * sum_lanes(codes);
    }
  }

  PUNA_INLINE static I32 start(const ActivationChunk& x, int group) {
    return kSeeded ? splat(x.seeds[group]) : I32{};
  }

  template <class Vector>  // a template, so that only this instruction set's branch is compiled
  PUNA_INLINE static void add(Vector& sum, Vector weights, Vector activations) {
    if constexpr (kHasByteDot) {
      sum = byte_dot(sum, weights, activations);
    } else if constexpr (kInPairs) {
      sum = add_pairs(sum, pair_dot(weights, activations));
      pin(sum);
    } else {
      const Vector centred = weights ^ int32_t(0x80808080);
      sum += join_pairs(pair_dot(apply_signs(centred, centred), apply_signs(activations, centred)));
      pin(sum);
    }
  }

  template <class Vector>
  PUNA_INLINE static F32 total(Vector sum, const ActivationChunk& x) {
    if constexpr (kInPairs) sum = join_pairs(sum);
    return to_float(kCorrected ? sum + x.seeds[1] : sum);
  }
};

template <Coding kCoding>
PUNA_INLINE void quantize_chunk(const float* x, ActivationChunk& out) {
  constexpr int kVectors = kChunk / kWidth;
  constexpr int kGroupVectors = kCoding.group / kWidth;
  I32 magnitudes{};
  PUNA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const I32 bits = I32(load(x + v * kWidth)) & INT32_MAX;
    magnitudes = bits > magnitudes ? bits : magnitudes;
  }
  const float scale = std::bit_cast<float>(highest_lane(magnitudes)) / kLargestCode;
  const bool usable = scale >= kSmallestScale && scale < INFINITY;
  const F32 inverse = splat(1 / scale);
  I32 groups[kChunk / kCoding.group] = {};
  PUNA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const I32 codes = usable ? round_to_int(load(x + v * kWidth) * inverse) : I32{};
    store(out.codes + v * kWidth, codes);
    groups[v / kGroupVectors] += codes;
  }
  out.scale = scale;
  using Sum = GroupDot<kCoding>;
  if constexpr (Sum::kSeeded) {
    PUNA_UNROLL
    for (int g = 0; g < kChunk / kCoding.group; ++g) out.seeds[g] = Sum::seed(groups[g]);
  }
  if constexpr (Sum::kCorrected) {
    out.seeds[1] = (Sum::kCentre - kCoding.zero) * sum_lanes(groups[0]);
  }
  if constexpr (kCoding.has_minimum) out.sum = scale * float(sum_lanes(groups[0]));
}

template <Coding kCoding>
void prepare_integers(const float* row, int columns, Activations out) {
  for (int start = 0; start < columns; start += kIntegerSlab, out.data += out.slab_stride) {
    auto* chunks = reinterpret_cast<ActivationChunk*>(out.data);
    const int end = std::min(columns, start + kIntegerSlab);
    for (int at = start; at < end; at += kChunk) quantize_chunk<kCoding>(row + at, *chunks++);
  }
}

}  // namespace puna::cpu::PUNA_ISA
