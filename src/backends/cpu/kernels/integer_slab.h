#pragma once

#include "backends/cpu/kernels/integer_dot.h"
#include "backends/cpu/kernels/integer_panel.h"

// A slab's weights for the rows of one tile, in the two forms that a tile can read. Each is a
// number of runs of chunks.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kTileWidth = std::max(16, 2 * kWidth);
inline constexpr int kTileVectors = kTileWidth / kWidth;
inline constexpr int kTileTokens = 4;

template <Coding kCoding>
PUNA_INLINE I32 levels_of(U32 codes) {
  static constexpr std::array<uint8_t, 16> kTable = kCoding.table;
  const I32 levels = kCoding.has_table ? look_up(kTable.data(), I32(codes)) : I32(codes);
  return method_of(kCoding) == Method::centred_bytes ? I32(U8(levels) - uint8_t{kCoding.zero})
                                                     : levels;
}

// The weights as they are packed in the panel.
template <Coding kCoding, int kItsVectors = kTileVectors>
struct PackedSlab {
  static constexpr int kVectors = kItsVectors;
  using Layout = PanelBlock<kCoding>;
  static constexpr Dot kDot = dot_of(kCoding);
  static constexpr int kRunChunks = Layout::kChunks;
  static constexpr int kPrefetchLines =
      divide_up<int>(Layout::kBytes / kRunChunks * kVectors * kWidth / kPanelRows, kCacheLine);

  const uint8_t* blocks;
  int first_row;

  PUNA_INLINE const GroupFactors* factors(int run, GroupFactors* buffer) const {
    read_factors<kCoding, kVectors>(blocks + run * Layout::kBytes, first_row, buffer);
    return buffer;
  }
  PUNA_INLINE const uint8_t* chunk(int run, int index) const {
    return blocks + run * Layout::kBytes + Layout::kCodesAt + index * Layout::kChunkBytes +
           4 * first_row;
  }
  PUNA_INLINE static I32 levels(const uint8_t* chunk, int index, int vector) {
    return levels_of<kCoding>(
        quad<kCoding.bits, kCoding.step / 2>(chunk + vector * sizeof(I32), index));
  }
};

// The weights unpacked to a byte for each level and a float for each factor, so that many codings
// can share one tile kernel.
template <Dot kItsDot>
struct UnpackedSlab {
  static constexpr Dot kDot = kItsDot;
  static constexpr int kVectors = kTileVectors;
  static constexpr int kRunChunks = 1;
  static constexpr int kPrefetchLines = 3 * kTileWidth / 16;
  static constexpr int kChunkFactors = kChunk / kDot.group * kTileVectors;

  I32 quads[kSlabChunks * kChunkQuads][kTileVectors];
  GroupFactors group_factors[kSlabChunks * kChunkFactors];

  PUNA_INLINE const GroupFactors* factors(int run, GroupFactors* /*buffer*/) const {
    return group_factors + run * kChunkFactors;
  }
  PUNA_INLINE auto chunk(int run, int /*index*/) const { return quads + run * kChunkQuads; }
  PUNA_INLINE static I32 levels(const I32 (*chunk)[kTileVectors], int index, int vector) {
    return chunk[index][vector];
  }
};

template <Coding kCoding>
struct LevelWriter {
  I32 (*quads)[kTileVectors];
  int vector;

  PUNA_INLINE void operator()(int index, U32 codes) const {
    quads[index][vector] = levels_of<kCoding>(codes);
  }
};

template <Coding kCoding, class Unpacked>
void unpack_slab(const PackedSlab<kCoding> packed, int chunks, Unpacked& __restrict out) {
  using Layout = PanelBlock<kCoding>;
  for (int run = 0; run < chunks / Layout::kChunks; ++run) {
    packed.factors(run, out.group_factors + run * Layout::kGroups * kTileVectors);
    auto* const quads = out.quads + run * Layout::kChunks * kChunkQuads;
    if constexpr (Layout::kIsPlain) {
      PUNA_PRAGMA(GCC unroll 1)
      for (int c = 0; c < Layout::kChunks; ++c) {
        PUNA_UNROLL
        for (int i = 0; i < kChunkQuads * kTileVectors; ++i) {
          quads[c * kChunkQuads + i / kTileVectors][i % kTileVectors] =
              packed.levels(packed.chunk(run, c), i / kTileVectors, i % kTileVectors);
        }
      }
    } else {
      PUNA_PRAGMA(GCC unroll 1)
      for (int v = 0; v < kTileVectors; ++v) {
        const uint8_t* words = packed.chunk(run, 0) + v * sizeof(I32);
        if constexpr (Layout::kOnGrid) {
          grid_quads<kCoding>(words, LevelWriter<kCoding>{quads, v});
        } else {
          ternary_quads<kCoding>(words, LevelWriter<kCoding>{quads, v});
        }
      }
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
