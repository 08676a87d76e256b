#pragma once

#include "backends/cpu/kernels/integer_slab.h"

// A slab of integer weights times quantized activations, in tiles of a few vectors of rows by a few
// tokens, whose sums stay in registers.
namespace puna::cpu::PUNA_ISA {

template <Dot kDot>
struct IntegerTile {
  const ActivationChunk<kDot>* x;
  size_t slab_stride;  // of the activations
  int chunks;
  float* sums;
  bool from_zero;

  // The same token's next chunk in this slab of weights.
  PUNA_INLINE const ActivationChunk<kDot>* after(const ActivationChunk<kDot>* chunk) const {
    if constexpr (!kStreamsTokens) return chunk + 1;
    return reinterpret_cast<const ActivationChunk<kDot>*>(reinterpret_cast<const uint8_t*>(chunk) +
                                                          slab_stride);
  }
};

// Rule 2 of the arithmetic: adds a group, given its exact integer sums as floats.
template <Dot kDot>
PUNA_INLINE F32 add_group(F32 sum, F32 whole, const GroupFactors& factors,
                          const ActivationChunk<kDot>& token, int group) {
  sum = fma(whole, factors.scale * splat(token.scale), sum);
  if constexpr (kDot.has_minimum) {
    sum = fma(factors.negative_minimum, splat(token.groups[group].sum), sum);
  }
  return sum;
}

// sums[token * kStride + vector] takes one chunk's groups, in order.
template <int kTokens, int kStride, class Slab, class Chunk, Dot kDot>
PUNA_INLINE void add_chunk(Chunk chunk, const GroupFactors* factors, const ActivationChunk<kDot>* x,
                           F32* sums) {
  constexpr int kGroupQuads = kDot.group / 4;
  PUNA_UNROLL
  for (int group = 0; group < kChunk / kDot.group; ++group) {
    I32 dots[kTokens][Slab::kVectors];
    PUNA_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) dots[t][v] = x[t * kActivationChunks].start(group);
    }
    PUNA_UNROLL
    for (int step = 0; step < kGroupQuads; ++step) {
      const int index = group * kGroupQuads + step;
      I32 levels[Slab::kVectors];
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) levels[v] = Slab::levels(chunk, index, v);
      PUNA_UNROLL
      for (int t = 0; t < kTokens; ++t) x[t * kActivationChunks].add(index, levels, dots[t]);
    }
    PUNA_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const ActivationChunk<kDot>& token = x[t * kActivationChunks];
      F32 results[Slab::kVectors];
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) {
        results[v] = add_group(sums[t * kStride + v], token.total(dots[t][v]),
                               factors[group * Slab::kVectors + v], token, group);
      }
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) sums[t * kStride + v] = results[v];
    }
  }
}

template <int kTokens, int kStride, class Slab>
PUNA_INLINE void add_slab(const Slab& slab, const IntegerTile<Slab::kDot>& tile, Prefetch& prefetch,
                          F32* sums) {
  constexpr int kChunkFactors = kChunk / Slab::kDot.group * Slab::kVectors;
  Prefetch ahead = prefetch;
  const auto* x = tile.x;
  const int runs = tile.chunks / Slab::kRunChunks;
  for (int run = 0; run < runs; ++run) {
    GroupFactors buffer[Slab::kRunChunks * kChunkFactors];
    const GroupFactors* factors = slab.factors(run, buffer);
    PUNA_PRAGMA(GCC unroll 1)
    for (int c = 0; c < Slab::kRunChunks; ++c, x = tile.after(x)) {
      ahead.advance<Slab::kPrefetchLines>();
      add_chunk<kTokens, kStride, Slab>(slab.chunk(run, c), factors + c * kChunkFactors, x, sums);
    }
  }
  prefetch = ahead;
}

template <int kTokens, class Slab>
[[gnu::noinline]] void integer_tile(const Slab& slab, const IntegerTile<Slab::kDot>& tile,
                                    Prefetch& prefetch) {
  auto* const stored = reinterpret_cast<F32*>(tile.sums);
  // The float sums stay in memory when the integer sums need the registers.
  constexpr bool kInRegisters =
      2 * kTokens * Slab::kVectors <= kRegisters * 3 / 4 - (kByteDot == ByteDot::none ? 4 : 0);
  if constexpr (kInRegisters) {
    F32 sums[kTokens * Slab::kVectors];
    PUNA_UNROLL
    for (int i = 0; i < kTokens * Slab::kVectors; ++i) {
      sums[i] =
          tile.from_zero ? F32{} : stored[i / Slab::kVectors * kPanelVectors + i % Slab::kVectors];
    }
    add_slab<kTokens, Slab::kVectors>(slab, tile, prefetch, sums);
    PUNA_UNROLL
    for (int i = 0; i < kTokens * Slab::kVectors; ++i) {
      stored[i / Slab::kVectors * kPanelVectors + i % Slab::kVectors] = sums[i];
    }
  } else {
    PUNA_UNROLL
    for (int i = 0; i < kTokens * Slab::kVectors; ++i) {
      if (tile.from_zero) stored[i / Slab::kVectors * kPanelVectors + i % Slab::kVectors] = F32{};
    }
    add_slab<kTokens, kPanelVectors>(slab, tile, prefetch, stored);
  }
}

template <int kMostTokens, int kFewestTokens, class Slab>
PUNA_INLINE void integer_tile(int tokens, const Slab& slab, const IntegerTile<Slab::kDot>& tile,
                              Prefetch& prefetch) {
  if constexpr (kMostTokens > kFewestTokens) {
    if (tokens < kMostTokens) {
      return integer_tile<kMostTokens - 1, kFewestTokens>(tokens, slab, tile, prefetch);
    }
  }
  integer_tile<kMostTokens>(slab, tile, prefetch);
}

template <int kFewestTokens, class Slab>
PUNA_INLINE void integer_tiles(const Slab& slab, const Tiling& tiling, IntegerTile<Slab::kDot> tile,
                               Prefetch& prefetch) {
  for (int i = 0; i < tiling.tiles; ++i) {
    const int tokens = tiling.rows(i);
    integer_tile<kTileTokens, kFewestTokens>(tokens, slab, tile, prefetch);
    tile.x += tokens * kActivationChunks;
    tile.sums += tokens * kPanelRows;
  }
}

}  // namespace puna::cpu::PUNA_ISA
