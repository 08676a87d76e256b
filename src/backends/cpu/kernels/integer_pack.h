#pragma once

#include "backends/cpu/kernels/file_grids.h"

// Writes what integer_panel.h reads.
namespace puna::cpu::PUNA_ISA {

PUNA_INLINE uint32_t quad_of(const Block& block, int index) {
  return load_unaligned<uint32_t>(&block.codes[size_t{4} * index]);
}

// A `Word` is one row's, or a vector of rows'.
template <int kBits, int kFirstBit = 0, class Word>
PUNA_INLINE void pack_planes(const Word* quads, Word* words) {
  constexpr Plane kPlane(kBits, kFirstBit);
  PUNA_UNROLL
  for (int i = 0; i < kChunkQuads; ++i) {
    words[kPlane.word(i)] |= (quads[i] >> kFirstBit & kPlane.mask()) << kPlane.position(i);
  }
  if constexpr (kPlane.end() < kBits) pack_planes<kBits, kPlane.end()>(quads, words);
}

template <class Word>
PUNA_INLINE void pack_six_bit_multiples(const Word (&multiples)[16], int row, uint8_t* out) {
  PUNA_UNROLL
  for (int word = 0; word < 3; ++word) {
    Word bits = multiples[15] >> 2 * word << 30;
    PUNA_UNROLL
    for (int i = 0; i < 5; ++i) bits |= multiples[5 * word + i] << 6 * i;
    std::memcpy(out + word * kWordBytes + 4 * row, &bits, sizeof bits);
  }
}

template <Coding kCoding>
PUNA_INLINE void pack_digits(const Block& block, uint32_t* out) {
  for (int word = 0; word < PanelBlock<kCoding>::kWords; ++word) {
    uint32_t numbers = 0;
    for (int index = word * kDigitsInByte; index < (word + 1) * kDigitsInByte; ++index) {
      numbers = numbers * 3 + (index < kCoding.block / 4 ? quad_of(block, index) : 0);
    }
    uint32_t fractions = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      fractions |= divide_up((numbers >> shift & 255) * 256, 243U) << shift;
    }
    out[word * kPanelRows] = fractions ^ 0x80808080;
  }
}

// `pairs` has an index in each half, and `signs` a quad's in the lowest bits of its bytes.
template <Coding kCoding, class Word>
PUNA_INLINE void pack_grid(const Word* pairs, const Word* signs, uint8_t* out) {
  using Layout = PanelBlock<kCoding>;
  Word words[Layout::kWords] = {};
  PUNA_UNROLL
  for (int pair = 0; pair < Layout::kIndices / 2; ++pair) {
    const int position = pair * Layout::kHighBits;
    words[pair / 2] |= (pairs[pair] & 0x00FF00FF) << pair % 2 * 8;
    if constexpr (Layout::kHighBits > 0) {
      words[Layout::kHighWord + position / 16] |= (pairs[pair] >> 8 & 0x00FF00FF) << position % 16;
    }
  }
  if constexpr (kCoding.grid.has_signs) {
    PUNA_UNROLL
    for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
      PUNA_UNROLL
      for (int i = 0; i < kChunkQuads; ++i) {
        words[Layout::kSignWord + chunk] |= signs[chunk * kChunkQuads + i] << (i / 2 + i % 2 * 4);
      }
    }
  }
  PUNA_UNROLL
  for (int word = 0; word < Layout::kWords; ++word) {
    std::memcpy(out + word * kWordBytes, &words[word], sizeof(Word));
  }
}

template <Coding kCoding>
PUNA_INLINE void pack_multiples(const Block& block, int row, uint8_t* out) {
  const int8_t* scales = block.scale_multiples.data();
  const int8_t* minimums = block.minimum_multiples.data();
  if constexpr (kCoding.multiples == Multiples::six_bits) {
    uint32_t both[16];
    PUNA_UNROLL
    for (int i = 0; i < 16; ++i) both[i] = uint8_t(i < 8 ? scales[i] : minimums[i - 8]);
    pack_six_bit_multiples(both, row, out);
  } else {
    PUNA_UNROLL
    for (int i = 0; i < PanelBlock<kCoding>::kMultipleBytes; ++i) {
      out[i * kPanelRows + row] =
          kCoding.multiples == Multiples::nibble ? scales[i] | minimums[i] << 4
          : kCoding.multiples == Multiples::odd  ? scales[2 * i] >> 1 | scales[2 * i + 1] >> 1 << 4
                                                 : scales[i];
    }
  }
}

template <Coding kCoding>
PUNA_INLINE void pack_block(const Block& block, int row, uint8_t* out) {
  using Layout = PanelBlock<kCoding>;
  if (Layout::kScaleBytes == 1) out[row] = uint8_t(block.scale);
  if (Layout::kScaleBytes == 2) reinterpret_cast<Half*>(out)[row] = block.scale;
  if (kCoding.has_minimum) reinterpret_cast<Half*>(out + Layout::kMinimumAt)[row] = block.minimum;
  pack_multiples<kCoding>(block, row, out + Layout::kMultiplesAt);
  uint32_t* const codes = reinterpret_cast<uint32_t*>(out + Layout::kCodesAt) + row;
  if constexpr (Layout::kOnGrid) {
    uint32_t pairs[Layout::kIndices / 2];
    std::memcpy(pairs, block.indices.data(), sizeof pairs);
    uint32_t signs[kCoding.block / 4];
    for (int i = 0; i < kCoding.block / 4; ++i) signs[i] = quad_of(block, i) >> 3 & 0x01010101;
    pack_grid<kCoding>(pairs, signs, out + Layout::kCodesAt + 4 * row);
  } else if constexpr (kCoding.is_ternary) {
    pack_digits<kCoding>(block, codes);
  } else {
    for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
      uint32_t quads[kChunkQuads];
      std::memcpy(quads, &block.codes[size_t{kChunk} * chunk], sizeof quads);
      uint32_t words[kCoding.bits] = {};
      pack_planes<kCoding.bits>(quads, words);
      PUNA_UNROLL
      for (int i = 0; i < kCoding.bits; ++i)
        codes[(chunk * kCoding.bits + i) * kPanelRows] = words[i];
    }
  }
}

// As pack_block, for the vector of rows from `row` on.
template <Coding kCoding>
PUNA_INLINE void pack_factors(FileRows from, int row, uint8_t* __restrict out) {
  using Layout = PanelBlock<kCoding>;
  constexpr FileBlock kFile = file_block<kCoding>();
  U32 piece[4];
  if constexpr (Layout::kScaleBytes > 0) {
    // No piece may pass the end of the block.
    constexpr int kWord = kFile.scale_at == 0 ? 0 : 3;
    constexpr int kShift = kFile.scale_at == 0 || kCoding.has_minimum ? 0 : 16;
    from.read(kFile.scale_at - 4 * kWord - kShift / 8, kPieceBytes, piece);
    store_lowest<Layout::kScaleBytes>(out + Layout::kScaleBytes * row, piece[kWord] >> kShift);
    if constexpr (kCoding.has_minimum) {
      store_lowest<2>(out + Layout::kMinimumAt + 2 * row,
                      piece[kWord] >> 16 ^ (kCoding.block == kChunk ? 0x8000 : 0));
    }
  }
  from.read(kFile.multiples_at, kPieceBytes, piece);
  out += Layout::kMultiplesAt;
  if constexpr (kCoding.multiples == Multiples::six_bits) {
    U32 multiples[16];
    PUNA_UNROLL
    for (int i = 0; i < 16; ++i) multiples[i] = file_multiple<kCoding>(piece, i);
    pack_six_bit_multiples(multiples, row, out);
  } else {
    PUNA_UNROLL
    for (int i = 0; i < Layout::kMultipleBytes; ++i) {
      store_lowest<1>(out + i * kPanelRows + row, file_multiple<kCoding>(piece, i));
    }
  }
}

template <Coding kCoding>
PUNA_INLINE void pack_codes(FileRows from, int row, uint8_t* __restrict out) {
  using Layout = PanelBlock<kCoding>;
  constexpr CodeField kLow = file_block<kCoding>().low;
  constexpr CodeField kHigh = file_block<kCoding>().high;
  U32 low[Layout::kChunks * kLow.bits];
  U32 high[std::max(4, Layout::kChunks * kHigh.bits)];
  from.read(kLow.at, kCoding.block * kLow.bits / 8, low);
  from.read(kHigh.at, kCoding.block * kHigh.bits / 8, high);
  out += Layout::kCodesAt + 4 * row;
  PUNA_UNROLL
  for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
    U32 quads[kChunkQuads];
    PUNA_UNROLL
    for (int i = 0; i < kChunkQuads; ++i) {
      quads[i] = kLow.quad(low, chunk * kChunkQuads + i) ^ (kLow.bits == 8 ? 0x80808080 : 0);
      if constexpr (kHigh.bits > 0) {
        quads[i] |= kHigh.quad(high, chunk * kChunkQuads + i) << kLow.bits;
      }
    }
    U32 words[kCoding.bits] = {};
    pack_planes<kCoding.bits>(quads, words);
    PUNA_UNROLL
    for (int i = 0; i < kCoding.bits; ++i) {
      store_lowest<4>(out + (chunk * kCoding.bits + i) * kWordBytes, words[i]);
    }
  }
}

template <Coding kCoding>
PUNA_INLINE void pack_grid_rows(FileRows from, int row, uint8_t* __restrict out) {
  using Layout = PanelBlock<kCoding>;
  const FileGrid<kCoding> file(from);
  store_lowest<2>(out + 2 * row, file.scale());
  PUNA_UNROLL
  for (int i = 0; i < Layout::kMultipleBytes; ++i) {
    store_lowest<1>(out + Layout::kMultiplesAt + i * kPanelRows + row,
                    file.nibble(2 * i) | file.nibble(2 * i + 1) << 4);
  }
  U32 pairs[Layout::kIndices / 2];
  PUNA_UNROLL
  for (int i = 0; i < Layout::kIndices / 2; ++i) {
    pairs[i] = file.index(2 * i) | file.index(2 * i + 1) << 16;
  }
  U32 signs[kCoding.block / 4];
  if constexpr (kCoding.grid.has_signs) {
    PUNA_UNROLL
    for (int run = 0; run < kCoding.block / 8; ++run) {
      const U32 eight = file.signs(run);
      signs[2 * run] = spread_quad(eight & 15, 1);
      signs[2 * run + 1] = spread_quad(eight >> 4, 1);
    }
  }
  pack_grid<kCoding>(pairs, signs, out + Layout::kCodesAt + 4 * row);
}

// Prefetches the rows that follow while it packs these.
template <Coding kCoding>
void pack_whole_panel(const uint8_t* source, size_t row_bytes, size_t block_bytes, uint8_t* panel) {
  constexpr size_t kVectorBytes = PanelBlock<kCoding>::kBytes / kPanelVectors;
  Prefetch prefetch{address_of(source) + kPanelRows * row_bytes, kWidth * block_bytes};
  for (size_t at = 0; at < row_bytes; at += block_bytes, panel += PanelBlock<kCoding>::kBytes) {
    PUNA_PRAGMA(GCC unroll 1)
    for (int row = 0; row < kPanelRows; row += kWidth) {
      prefetch.advance<divide_up<int>(kVectorBytes, kCacheLine)>();
      const FileRows from{source + row * row_bytes + at, row_bytes};
      if constexpr (PanelBlock<kCoding>::kOnGrid) {
        pack_grid_rows<kCoding>(from, row, panel);
      } else {
        pack_factors<kCoding>(from, row, panel);
        pack_codes<kCoding>(from, row, panel);
      }
    }
  }
}

template <Coding kCoding>
size_t integer_panel_bytes(int columns) {
  return columns / kCoding.block * PanelBlock<kCoding>::kBytes;
}

template <Coding kCoding>
void pack_integers(const Format& format, const uint8_t* source, int first_row, int rows,
                   int columns, uint8_t* panel) {
  constexpr int kBlockLines = divide_up<int>(PanelBlock<kCoding>::kBytes / kPanelRows, kCacheLine);
  const size_t row_bytes = format.bytes_for(columns);
  if constexpr (!kCoding.is_ternary) {
    if (rows == kPanelRows) {
      return pack_whole_panel<kCoding>(source, row_bytes, format.block_bytes, panel);
    }
  }
  Block block;
  for (size_t at = 0; at < row_bytes; at += format.block_bytes) {
    for (int row = 0; row < rows; ++row) {
      const uint8_t* bytes = source + row * row_bytes + at;
      Prefetch{address_of(bytes) + 256}.advance<kBlockLines>();
      format.unpack(bytes, block);
      pack_block<kCoding>(block, first_row + row, panel);
    }
    panel += PanelBlock<kCoding>::kBytes;
  }
}

}  // namespace puna::cpu::PUNA_ISA
