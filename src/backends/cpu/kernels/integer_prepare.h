#pragma once

#include "backends/cpu/kernels/integer_dot.h"
#include "backends/cpu/kernels/transpose.h"

// Quantizes activations. It takes kWidth chunks at a time, so that their maximums, divisions and
// sums each need one vector.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kChunkVectors = kChunk / kWidth;

template <Dot kDot>
struct ChunkBatch {
  const float* from[kWidth];
  ActivationChunk<kDot>* to[kWidth];
  int count = 0;
};

template <Dot kDot>
PUNA_INLINE F32 scales_of(const ChunkBatch<kDot>& batch) {
  I32 magnitudes[kWidth];
  PUNA_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    magnitudes[i] = I32{};
    for (int v = 0; v < kChunkVectors && i < batch.count; ++v) {
      const I32 bits = I32(load(batch.from[i] + v * kWidth)) & INT32_MAX;
      magnitudes[i] = bits > magnitudes[i] ? bits : magnitudes[i];
    }
  }
  return F32(reduce_each<Reduction::highest>(magnitudes)) / float(kDot.largest_code);
}

// Stores a vector of codes from `column` on. Returns their part of a second sum, which depends on
// the method.
template <Dot kDot>
PUNA_INLINE I32 store_codes(I32 codes, int column, ActivationChunk<kDot>& out) {
  if constexpr (kDot.method == Method::flipped) {
    const I32 flips = (codes < 0) ^ -(lane_numbers() & 1);
    store(out.codes + column, (codes ^ flips) - flips);
    store(out.codes + kChunk + column, flips);
    return codes & flips;
  }
  store(out.codes + column, codes);
  if constexpr (kDot.merged_pairs > 0) {
    // The token's term of Winograd's inner product.
    const I32 places = lane_numbers() + column % kDot.group;
    const I32 factors =
        (places & 4) == 0 ? swap_lanes<4>(codes) - kDot.headroom() : splat(kDot.largest_code);
    return codes * (places < 8 * kDot.merged_pairs ? factors : I32{});
  }
  // With Method::pairs, a lane's second 16-bit sum takes the last two codes of every four.
  return codes & ((lane_numbers() & 2) != 0);
}

template <Dot kDot>
PUNA_INLINE I32 seeds_of(I32 sums, I32 second_sums, int centre) {
  if constexpr (kDot.method == Method::pairs) {
    return (-centre * (sums - second_sums) & 0xFFFF) | I32(U32(-centre * second_sums) << 16);
  }
  return (kDot.method == Method::flipped ? 255 * second_sums : I32{}) - centre * sums;
}

template <Dot kDot>
[[gnu::noinline]] void quantize_batch(const ChunkBatch<kDot>& batch, int centre, int zero) {
  const F32 scales = scales_of(batch);
  const I32 usable = (scales >= kSmallestScale) & (scales < INFINITY);
  const F32 inverses = 1.0F / scales;
  const int count = batch.count;
  for (int group = 0; group < kChunk / kDot.group; ++group) {
    I32 parts[kWidth];
    I32 second_parts[kWidth];
    for (int i = count; i < kWidth; ++i) parts[i] = second_parts[i] = I32{};
    for (int i = 0; i < count; ++i) {
      parts[i] = second_parts[i] = I32{};
      PUNA_UNROLL
      for (int at = 0; at < kDot.group; at += kWidth) {
        const int column = group * kDot.group + at;
        const I32 codes = round_to_int(load(batch.from[i] + column) * inverses[i]) & usable[i];
        parts[i] += codes;
        second_parts[i] += store_codes(codes, column, *batch.to[i]);
      }
    }
    const I32 sums = reduce_each<Reduction::sum>(parts);
    const I32 second_sums = reduce_each<Reduction::sum>(second_parts);
    const I32 seeds = seeds_of<kDot>(sums, second_sums, centre);
    const I32 corrections =
        kDot.merged_pairs > 0 ? std::bit_cast<int32_t>(kIntegerCarrier) + second_sums + zero * sums
                              : (centre - zero) * sums;
    const F32 scaled_sums = scales * to_float(sums);
    for (int i = 0; i < count; ++i) {
      asm("");  // or GCC makes scatters of this loop, which are slower
      ActivationChunk<kDot>& out = *batch.to[i];
      out.scale = scales[i];
      if constexpr (kDot.is_seeded) out.groups[group].seed = seeds[i];
      if constexpr (kDot.has_minimum) out.groups[group].sum = scaled_sums[i];
      if constexpr (kDot.is_corrected || kDot.merged_pairs > 0) {
        out.corrections[group] = corrections[i];
      }
    }
  }
}

template <Dot kDot, int kCentre, int kZero>
void prepare_integers(const float* const* rows, int columns, Activations out) {
  ChunkBatch<kDot> batch;
  for (size_t chunk = 0; chunk < size_t(columns) / kChunk; ++chunk) {
    uint8_t* const slab = out.data + chunk / kActivationChunks * out.slab_stride;
    auto* const first = reinterpret_cast<ActivationChunk<kDot>*>(slab) + chunk % kActivationChunks;
    for (size_t token = 0; token < size_t(out.tokens); ++token) {
      batch.from[batch.count] = rows[token] + chunk * kChunk;
      batch.to[batch.count] = first + token * kActivationChunks;
      if (++batch.count < kWidth) continue;
      quantize_batch(batch, kCentre, kZero);
      batch.count = 0;
    }
  }
  if (batch.count > 0) quantize_batch(batch, kCentre, kZero);
}

}  // namespace puna::cpu::PUNA_ISA
