#pragma once

#include "backends/cpu/kernels/integer_pack.h"
#include "backends/cpu/kernels/integer_prepare.h"
#include "backends/cpu/kernels/integer_stream.h"

// A panel of integer weights times quantized activations: which kernel takes each slab.
namespace puna::cpu::PUNA_ISA {

// The most tokens for which tiles read packed weights directly, and unpack them once for each tile.
constexpr int most_packed_tokens(const Coding& coding) {
  // While memory is the limit, tiles read it more evenly than a stream of tokens does.
  if (kStreamsTokens) return coding.bits == 8 ? 7 : 4;
  // With few registers, only the simplest codings are cheap enough to unpack for two tiles.
  const bool is_simple = coding.block == kChunk && coding.bits != 5;
  return kRegisters == 32 || is_simple ? 8 : 4;
}

// The slab of columns from `start` on, for all of the tokens.
template <Dot kDot>
IntegerTile<kDot> tile_at(int start, int columns, const Activations& x, float* sums) {
  const uint8_t* slab = x.data + start / (kActivationChunks * kChunk) * x.slab_stride;
  return {.x = reinterpret_cast<const ActivationChunk<kDot>*>(slab),
          .slab_stride = x.slab_stride,
          .chunks = std::min(kIntegerSlab, columns - start) / kChunk,
          .sums = sums,
          .from_zero = start == 0};
}

// For kernels that read a panel once and in order, as memory is fastest.
template <Coding kCoding>
Prefetch prefetch_in_order(const uint8_t* panel, size_t ahead, const uint8_t* next) {
  using Layout = PanelBlock<kCoding>;
  return {next == nullptr ? address_of(panel) + ahead : address_of(next),
          Layout::kBytes / Layout::kChunks};
}

// Decode is bound by memory, so the tile for one token takes all of the panel's rows.
template <Coding kCoding>
void multiply_one_token(const uint8_t* panel, int columns, Activations x, float* sums,
                        const uint8_t* next) {
  using Packed = PackedSlab<kCoding, kPanelVectors>;
  // The distance: measured on Zen 5 for AVX-512, and on Zen 3 for the rest.
  const size_t ahead = kWidth == 16 ? 6144 : Packed::kRunChunks > 1 ? 2048 : 1024;
  Prefetch prefetch = prefetch_in_order<kCoding>(panel, ahead, next);
  for (int start = 0; start < columns; start += kIntegerSlab) {
    integer_tile<1>(Packed{panel + integer_panel_bytes<kCoding>(start), 0},
                    tile_at<Packed::kDot>(start, columns, x, sums), prefetch);
  }
}

template <Coding kCoding>
void multiply_streamed(const uint8_t* panel, int columns, Activations x, float* sums,
                       const uint8_t* next) {
  using Packed = PackedSlab<kCoding>;
  constexpr size_t kAhead = 9216;  // measured on Zen 5
  const Tiling passes(x.tokens, kMostBlockRows);
  for (int pass = 0; pass < passes.tiles; ++pass) {
    Prefetch prefetch = prefetch_in_order<kCoding>(panel, kAhead, next);
    for (int start = 0; start < columns; start += kIntegerSlab) {
      const Packed packed{panel + integer_panel_bytes<kCoding>(start), 0};
      auto tile = tile_at<Packed::kDot>(start, columns, x, sums + passes.first(pass) * kPanelRows);
      tile.x += passes.first(pass);
      if constexpr (PanelBlock<kCoding>::kIsPlain) {
        stream_tokens(packed, passes.rows(pass), tile, prefetch);
      } else {
        UnpackedSlab<Packed::kDot> unpacked;
        unpack_slab(packed, tile.chunks, unpacked);
        stream_tokens(unpacked, passes.rows(pass), tile, prefetch);
      }
      prefetch.address += tile.chunks * prefetch.step;
    }
  }
}

// With kUnpacks, each slab is unpacked into L1 once, for all the tiles to share.
template <Coding kCoding, bool kUnpacks>
void multiply_in_tiles(const uint8_t* panel, int columns, Activations x, float* sums,
                       const uint8_t* next) {
  using Packed = PackedSlab<kCoding>;
  constexpr size_t kSlabBytes = kIntegerSlab / kCoding.block * PanelBlock<kCoding>::kBytes;
  const Tiling tiling(x.tokens, kTileTokens);
  // The prefetch of the next slab is spread over all of this slab's work.
  const size_t prefetch_step =
      divide_up<size_t>(kSlabBytes, kSlabChunks * tiling.tiles * kPanelRows / kTileWidth);

  for (int start = 0; start < columns; start += kIntegerSlab, panel += kSlabBytes) {
    Prefetch prefetch{next == nullptr ? address_of(panel) + kSlabBytes
                                      : address_of(next) + start / kIntegerSlab * kSlabBytes,
                      prefetch_step};
    for (int row = 0; row < kPanelRows; row += kTileWidth) {
      const Packed packed{panel, row};
      const auto tile = tile_at<Packed::kDot>(start, columns, x, sums + row);
      if constexpr (kUnpacks) {
        UnpackedSlab<Packed::kDot> unpacked;
        unpack_slab(packed, tile.chunks, unpacked);
        integer_tiles<1>(unpacked, tiling, tile, prefetch);
      } else {
        integer_tiles<2>(packed, tiling, tile, prefetch);
      }
    }
  }
}

template <Coding kCoding>
void multiply_integers(const uint8_t* panel, int columns, Activations x, float* sums,
                       const uint8_t* next) {
  if constexpr (PanelBlock<kCoding>::kIsPlain) {
    if (x.tokens == 1) return multiply_one_token<kCoding>(panel, columns, x, sums, next);
    if (x.tokens <= most_packed_tokens(kCoding)) {
      return multiply_in_tiles<kCoding, false>(panel, columns, x, sums, next);
    }
  }
  if constexpr (kStreamsTokens) {
    multiply_streamed<kCoding>(panel, columns, x, sums, next);
  } else {
    multiply_in_tiles<kCoding, true>(panel, columns, x, sums, next);
  }
}

template <Coding kCoding>
inline constexpr Family kIntegerFamily = {
    .slab_columns = kActivationChunks* kChunk,
    .slab_token_bytes = kActivationChunks * sizeof(ActivationChunk<dot_of(kCoding)>),
    .fewest_block_rows = kStreamsTokens ? kMostBlockRows : kFewestBlockRows,
    .panel_bytes = integer_panel_bytes<kCoding>,
    .pack = pack_integers<kCoding>,
    .prepare = prepare_integers<dot_of(kCoding), centre_of(kCoding), kCoding.zero>,
    .multiply = multiply_integers<kCoding>,
};

}  // namespace puna::cpu::PUNA_ISA
