#pragma once

#include "backends/cpu/kernels/integer_pack.h"
#include "backends/cpu/kernels/integer_slab.h"

// Integer weights times quantized activations, in tiles of a few vectors of rows by a few tokens.
// A few tokens unpack the weights as they go. Many unpack each slab into L1 once, and share it.
namespace puna::cpu::PUNA_ISA {

// The most tokens for which a tile reads packed weights directly. With few registers, only the
// simplest codings are cheap enough to unpack once for each of two tiles.
constexpr int most_packed_tokens(const Coding& coding) {
  const bool is_simple = coding.block == kChunk && coding.bits != 5;
  return kRegisters == 32 || is_simple ? 8 : 4;
}

template <Dot kDot>
struct IntegerTile {
  const ActivationChunk<kDot>* x;
  int chunks;
  float* sums;
  bool from_zero;
};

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
      for (int v = 0; v < Slab::kVectors; ++v) dots[t][v] = x[t * kSlabChunks].start(group);
    }
    PUNA_UNROLL
    for (int step = 0; step < kGroupQuads; ++step) {
      const int index = group * kGroupQuads + step;
      I32 levels[Slab::kVectors];
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) levels[v] = Slab::levels(chunk, index, v);
      PUNA_UNROLL
      for (int t = 0; t < kTokens; ++t) x[t * kSlabChunks].add(index, levels, dots[t]);
    }
    PUNA_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const ActivationChunk<kDot>& token = x[t * kSlabChunks];
      const F32 token_scale = splat(token.scale);
      const F32 token_sum = kDot.has_minimum ? splat(token.groups[group].sum) : F32{};
      PUNA_UNROLL
      for (int v = 0; v < Slab::kVectors; ++v) {
        const GroupFactors& factor = factors[group * Slab::kVectors + v];
        F32 sum = fma(token.total(dots[t][v]), factor.scale * token_scale, sums[t * kStride + v]);
        if constexpr (kDot.has_minimum) sum = fma(factor.negative_minimum, token_sum, sum);
        sums[t * kStride + v] = sum;
      }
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
    for (int c = 0; c < Slab::kRunChunks; ++c) {
      ahead.advance<Slab::kPrefetchLines>();
      add_chunk<kTokens, kStride, Slab>(slab.chunk(run, c), factors + c * kChunkFactors, x++, sums);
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
    integer_tile<Slab::kMostTokens, kFewestTokens>(tokens, slab, tile, prefetch);
    tile.x += tokens * kSlabChunks;
    tile.sums += tokens * kPanelRows;
  }
}

// Decode is bound by memory, which is fastest when read in order and not prefetched too early. So
// the tile for one token takes all of the panel's rows.
template <Coding kCoding>
void multiply_one_token(const uint8_t* panel, int columns, Activations x, float* sums,
                        const uint8_t* next) {
  using Layout = PanelBlock<kCoding>;
  using Packed = PackedSlab<kCoding, kPanelVectors>;
  // The prefetch distance: measured on Zen 5 for AVX-512, and on Zen 3 for the rest.
  const size_t ahead = kWidth == 16          ? integer_panel_bytes<kCoding>(kIntegerSlab)
                       : Layout::kChunks > 1 ? 2048
                                             : 1024;
  Prefetch prefetch{next == nullptr ? address_of(panel) + ahead : address_of(next),
                    Layout::kBytes / Layout::kChunks};
  for (int start = 0; start < columns; start += kIntegerSlab, x.data += x.slab_stride) {
    integer_tile<1>(Packed{panel + integer_panel_bytes<kCoding>(start), 0},
                    {reinterpret_cast<const ActivationChunk<Packed::kDot>*>(x.data),
                     std::min(kIntegerSlab, columns - start) / kChunk, sums, start == 0},
                    prefetch);
  }
}

template <Coding kCoding>
void multiply_integers(const uint8_t* panel, int columns, Activations x, float* sums,
                       const uint8_t* next) {
  using Packed = PackedSlab<kCoding>;
  using Unpacked = UnpackedSlab<Packed::kDot>;
  constexpr bool kIsPlain = PanelBlock<kCoding>::kIsPlain;
  constexpr size_t kSlabBytes = kIntegerSlab / kCoding.block * PanelBlock<kCoding>::kBytes;
  if constexpr (kIsPlain) {
    if (x.tokens == 1) return multiply_one_token<kCoding>(panel, columns, x, sums, next);
  }
  const bool unpack = !kIsPlain || x.tokens > most_packed_tokens(kCoding);
  const Tiling tiling(x.tokens, unpack ? Unpacked::kMostTokens : Packed::kMostTokens);
  // The prefetch of the next slab is spread over all of this slab's work.
  const size_t prefetch_step =
      divide_up<size_t>(kSlabBytes, kSlabChunks * tiling.tiles * kPanelRows / kTileWidth);

  for (int start = 0; start < columns;
       start += kIntegerSlab, x.data += x.slab_stride, panel += kSlabBytes) {
    Prefetch prefetch{next == nullptr ? address_of(panel) + kSlabBytes
                                      : address_of(next) + start / kIntegerSlab * kSlabBytes,
                      prefetch_step};
    for (int row = 0; row < kPanelRows; row += kTileWidth) {
      const Packed packed{panel, row};
      const IntegerTile<Packed::kDot> tile{
          .x = reinterpret_cast<const ActivationChunk<Packed::kDot>*>(x.data),
          .chunks = std::min(kIntegerSlab, columns - start) / kChunk,
          .sums = sums + row,
          .from_zero = start == 0};
      if (unpack) {
        Unpacked unpacked;
        unpack_slab(packed, tile.chunks, unpacked);
        integer_tiles<1>(unpacked, tiling, tile, prefetch);
      } else if constexpr (kIsPlain) {
        integer_tiles<2>(packed, tiling, tile, prefetch);
      }
    }
  }
}

template <Coding kCoding>
inline constexpr Family kIntegerFamily = {
    .slab_columns = kIntegerSlab,
    .slab_token_bytes = kSlabChunks * sizeof(ActivationChunk<dot_of(kCoding)>),
    .panel_bytes = integer_panel_bytes<kCoding>,
    .pack = pack_integers<kCoding>,
    .prepare = prepare_integers<dot_of(kCoding), centre_of(kCoding), kCoding.zero>,
    .multiply = multiply_integers<kCoding>,
};

}  // namespace puna::cpu::PUNA_ISA
