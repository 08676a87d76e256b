#pragma once

#include "backends/cpu/kernels/integer_dot.h"
#include "backends/cpu/kernels/integer_panel.h"

// Integer weights times quantized activations, in tiles of two vectors of rows by a few tokens.
// A few tokens unpack the weights as they go. Many unpack each slab into L1 once, and share it.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kTileVectors = 2;
inline constexpr int kTileWidth = kTileVectors * kWidth;
inline constexpr int kPackedTileTokens = 4;
inline constexpr int kUnpackedTileTokens = kRegisters == 32 ? 6 : 4;
inline constexpr int kMostPackedTokens = 8;

struct IntegerTile {
  const ActivationChunk* x;
  int chunks;
  float* sums;
  bool from_zero;
};

// A slab's weights for the rows of one tile, as they lie in the panel.
template <Coding kCoding>
struct PackedSlab {
  using Layout = PanelBlock<kCoding>;
  static constexpr int kMostTokens = kPackedTileTokens;
  static constexpr int kRunChunks = Layout::kChunks;
  static constexpr int kPrefetchLines =
      divide_up<int>(Layout::kBytes / kRunChunks * kTileWidth / kPanelRows, kCacheLine);

  const uint8_t* blocks;
  int first_row;

  PUNA_INLINE const GroupFactors* factors(int run, GroupFactors* buffer) const {
    read_factors<kCoding, kTileVectors>(blocks + run * Layout::kBytes, first_row, buffer);
    return buffer;
  }
  PUNA_INLINE const uint8_t* chunk(int run, int index) const {
    return blocks + run * Layout::kBytes + Layout::kCodesAt + index * Layout::kChunkBytes +
           4 * first_row;
  }
  PUNA_INLINE static I32 codes(const uint8_t* chunk, int index, int vector) {
    static constexpr std::array<uint8_t, 16> kTable = kCoding.table;
    const I32 four = quad<kCoding.bits>(chunk + vector * sizeof(I32), index);
    return kCoding.table_bits > 0 ? look_up(kTable.data(), four) : four;
  }
};

// The same with a byte for each code and a float for each factor.
template <Coding kCoding>
struct UnpackedSlab {
  static constexpr int kMostTokens = kUnpackedTileTokens;
  static constexpr int kRunChunks = 1;
  static constexpr int kPrefetchLines = divide_up(PackedSlab<kCoding>::kPrefetchLines, 3);
  static constexpr int kChunkFactors = kChunk / kCoding.group * kTileVectors;

  I32 quads[kSlabChunks][kChunkQuads * kTileVectors];
  GroupFactors group_factors[kSlabChunks * kChunkFactors];

  void fill(const PackedSlab<kCoding>& packed, int chunks) {
    constexpr int kBlockChunks = PackedSlab<kCoding>::kRunChunks;
    for (int run = 0; run < chunks / kBlockChunks; ++run) {
      packed.factors(run, group_factors + run * kBlockChunks * kChunkFactors);
      for (int c = 0; c < kBlockChunks; ++c) {
        const uint8_t* from = packed.chunk(run, c);
        I32 unpacked[kChunkQuads * kTileVectors];
        PUNA_UNROLL
        for (int i = 0; i < kChunkQuads * kTileVectors; ++i) {
          unpacked[i] = packed.codes(from, i / kTileVectors, i % kTileVectors);
        }
        PUNA_UNROLL
        for (int i = 0; i < kChunkQuads * kTileVectors; ++i) {
          quads[run * kBlockChunks + c][i] = unpacked[i];
        }
      }
    }
  }

  PUNA_INLINE const GroupFactors* factors(int run, GroupFactors* /*buffer*/) const {
    return group_factors + run * kChunkFactors;
  }
  PUNA_INLINE const I32* chunk(int run, int /*index*/) const { return quads[run]; }
  PUNA_INLINE static I32 codes(const I32* chunk, int index, int vector) {
    return chunk[index * kTileVectors + vector];
  }
};

// sums[token * kStride + vector] takes one chunk's groups, in order.
template <Coding kCoding, int kTokens, int kStride, class Slab, class Chunk>
PUNA_INLINE void add_chunk(Chunk chunk, const GroupFactors* factors, const ActivationChunk* x,
                           F32* sums) {
  using Sum = GroupDot<kCoding>;
  constexpr int kGroupQuads = kCoding.group / 4;
  PUNA_UNROLL
  for (int group = 0; group < kChunk / kCoding.group; ++group) {
    I32 dots[kTokens][kTileVectors];
    PUNA_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      PUNA_UNROLL
      for (int v = 0; v < kTileVectors; ++v) dots[t][v] = Sum::start(x[t * kSlabChunks], group);
    }
    PUNA_UNROLL
    for (int step = 0; step < kGroupQuads; ++step) {
      const int index = group * kGroupQuads + step;
      I32 weights[kTileVectors];
      PUNA_UNROLL
      for (int v = 0; v < kTileVectors; ++v) weights[v] = Slab::codes(chunk, index, v);
      PUNA_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const I32 four = splat(load_unaligned<int32_t>(x[t * kSlabChunks].codes + 4 * index));
        PUNA_UNROLL
        for (int v = 0; v < kTileVectors; ++v) Sum::add(dots[t][v], weights[v], four);
      }
    }
    PUNA_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const ActivationChunk& token = x[t * kSlabChunks];
      const F32 token_scale = splat(token.scale);
      const F32 token_sum = kCoding.has_minimum ? splat(token.sum) : F32{};
      PUNA_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        const GroupFactors& factor = factors[group * kTileVectors + v];
        F32 sum =
            fma(Sum::total(dots[t][v], token), factor.scale * token_scale, sums[t * kStride + v]);
        if constexpr (kCoding.has_minimum) sum = fma(factor.negative_minimum, token_sum, sum);
        sums[t * kStride + v] = sum;
      }
    }
  }
}

template <Coding kCoding, int kTokens, int kStride, class Slab>
PUNA_INLINE void add_slab(const Slab& slab, const IntegerTile& tile, Prefetch& prefetch,
                          F32* sums) {
  constexpr int kChunkFactors = kChunk / kCoding.group * kTileVectors;
  Prefetch ahead = prefetch;
  const ActivationChunk* x = tile.x;
  const int runs = tile.chunks / Slab::kRunChunks;
  for (int run = 0; run < runs; ++run) {
    GroupFactors buffer[Slab::kRunChunks * kChunkFactors];
    const GroupFactors* factors = slab.factors(run, buffer);
    PUNA_PRAGMA(GCC unroll 1)
    for (int c = 0; c < Slab::kRunChunks; ++c) {
      ahead.advance<Slab::kPrefetchLines>();
      add_chunk<kCoding, kTokens, kStride, Slab>(slab.chunk(run, c), factors + c * kChunkFactors,
                                                 x++, sums);
    }
  }
  prefetch = ahead;
}

template <Coding kCoding, int kTokens, class Slab>
[[gnu::noinline]] void integer_tile(const Slab& slab, const IntegerTile& tile, Prefetch& prefetch) {
  auto* const stored = reinterpret_cast<F32*>(tile.sums);
  // The float sums stay in memory when the integer sums need the registers.
  constexpr bool kInRegisters =
      2 * kTokens * kTileVectors <= kRegisters * 3 / 4 - (kHasByteDot ? 0 : 4);
  if constexpr (kInRegisters) {
    F32 sums[kTokens * kTileVectors];
    PUNA_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) {
      sums[i] =
          tile.from_zero ? F32{} : stored[i / kTileVectors * kPanelVectors + i % kTileVectors];
    }
    add_slab<kCoding, kTokens, kTileVectors>(slab, tile, prefetch, sums);
    PUNA_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) {
      stored[i / kTileVectors * kPanelVectors + i % kTileVectors] = sums[i];
    }
  } else {
    PUNA_UNROLL
    for (int i = 0; i < kTokens * kTileVectors; ++i) {
      if (tile.from_zero) stored[i / kTileVectors * kPanelVectors + i % kTileVectors] = F32{};
    }
    add_slab<kCoding, kTokens, kPanelVectors>(slab, tile, prefetch, stored);
  }
}

template <Coding kCoding, int kMostTokens, int kFewestTokens, class Slab>
PUNA_INLINE void integer_tile(int tokens, const Slab& slab, const IntegerTile& tile,
                              Prefetch& prefetch) {
  if constexpr (kMostTokens > kFewestTokens) {
    if (tokens < kMostTokens) {
      return integer_tile<kCoding, kMostTokens - 1, kFewestTokens>(tokens, slab, tile, prefetch);
    }
  }
  integer_tile<kCoding, kMostTokens>(slab, tile, prefetch);
}

template <Coding kCoding, int kFewestTokens, class Slab>
PUNA_INLINE void integer_tiles(const Slab& slab, const Tiling& tiling, IntegerTile tile,
                               Prefetch& prefetch) {
  for (int i = 0; i < tiling.tiles; ++i) {
    const int tokens = tiling.rows(i);
    integer_tile<kCoding, Slab::kMostTokens, kFewestTokens>(tokens, slab, tile, prefetch);
    tile.x += tokens * kSlabChunks;
    tile.sums += tokens * kPanelRows;
  }
}

template <Coding kCoding>
void multiply_integers(const uint8_t* panel, int columns, Activations x, float* sums) {
  constexpr size_t kSlabBytes = kIntegerSlab / kCoding.block * PanelBlock<kCoding>::kBytes;
  const bool unpack = x.tokens > kMostPackedTokens;
  const Tiling tiling(x.tokens, unpack ? kUnpackedTileTokens : kPackedTileTokens);
  // The next slab arrives during the whole of this one's work.
  const size_t prefetch_step =
      divide_up<size_t>(kSlabBytes, kSlabChunks * tiling.tiles * kPanelRows / kTileWidth);
  for (int start = 0; start < columns;
       start += kIntegerSlab, x.data += x.slab_stride, panel += kSlabBytes) {
    Prefetch prefetch{address_of(panel) + kSlabBytes, prefetch_step};
    for (int row = 0; row < kPanelRows; row += kTileWidth) {
      const PackedSlab<kCoding> packed{panel, row};
      const IntegerTile tile{.x = reinterpret_cast<const ActivationChunk*>(x.data),
                             .chunks = std::min(kIntegerSlab, columns - start) / kChunk,
                             .sums = sums + row,
                             .from_zero = start == 0};
      if (unpack) {
        UnpackedSlab<kCoding> unpacked;
        unpacked.fill(packed, tile.chunks);
        // More than kMostPackedTokens never leave a smaller tile.
        integer_tiles<kCoding, kUnpackedTileTokens * 3 / 4>(unpacked, tiling, tile, prefetch);
      } else {
        integer_tiles<kCoding, 1>(packed, tiling, tile, prefetch);
      }
    }
  }
}

template <Coding kCoding>
inline constexpr Family kIntegerFamily = {
    .slab_columns = kIntegerSlab,
    .slab_token_bytes = kSlabChunks * sizeof(ActivationChunk),
    .panel_bytes = integer_panel_bytes<kCoding>,
    .pack = pack_integers<kCoding>,
    .prepare = prepare_integers<kCoding>,
    .multiply = multiply_integers<kCoding>,
};

}  // namespace puna::cpu::PUNA_ISA
