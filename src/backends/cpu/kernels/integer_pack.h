#pragma once

#include "backends/cpu/kernels/integer_panel.h"

// Writes what integer_panel.h reads.
namespace puna::cpu::PUNA_ISA {

PUNA_INLINE uint32_t quad_of(const Block& block, int index) {
  return load_unaligned<uint32_t>(&block.codes[size_t{4} * index]);
}

template <int kBits, int kFirstBit = 0>
PUNA_INLINE void pack_planes(const Block& block, int chunk, uint32_t* words) {
  constexpr Plane kPlane(kBits, kFirstBit);
  PUNA_UNROLL
  for (int i = 0; i < kChunkQuads; ++i) {
    const uint32_t four = quad_of(block, chunk * kChunkQuads + i);
    words[kPlane.word(i)] |= (four >> kFirstBit & kPlane.mask()) << kPlane.position(i);
  }
  if constexpr (kPlane.end() < kBits) pack_planes<kBits, kPlane.end()>(block, chunk, words);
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

template <Coding kCoding>
PUNA_INLINE void pack_grid(const Block& block, uint32_t* out) {
  using Layout = PanelBlock<kCoding>;
  uint32_t words[Layout::kWords] = {};
  PUNA_UNROLL
  for (int pair = 0; pair < Layout::kIndices / 2; ++pair) {
    const auto both = load_unaligned<uint32_t>(&block.indices[size_t{2} * pair]);
    const int position = pair * Layout::kHighBits;
    words[pair / 2] |= (both & 0x00FF00FF) << pair % 2 * 8;
    if constexpr (Layout::kHighBits > 0) {
      words[Layout::kHighWord + position / 16] |= (both >> 8 & 0x00FF00FF) << position % 16;
    }
  }
  if constexpr (kCoding.grid.has_signs) {
    for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
      PUNA_UNROLL
      for (int i = 0; i < kChunkQuads; ++i) {
        const uint32_t signs = quad_of(block, chunk * kChunkQuads + i) >> 3 & 0x01010101;
        words[Layout::kSignWord + chunk] |= signs << (i / 2 + i % 2 * 4);
      }
    }
  }
  for (int word = 0; word < Layout::kWords; ++word) out[word * kPanelRows] = words[word];
}

template <Coding kCoding>
PUNA_INLINE void pack_multiples(const Block& block, int row, uint8_t* out) {
  const int8_t* scales = block.scale_multiples.data();
  const int8_t* minimums = block.minimum_multiples.data();
  if constexpr (kCoding.multiples == Multiples::six_bits) {
    PUNA_UNROLL
    for (int word = 0; word < 3; ++word) {
      uint32_t bits = uint32_t(minimums[7] >> 2 * word) << 30;
      PUNA_UNROLL
      for (int i = 5 * word; i < 5 * word + 5; ++i)
        bits |= (i < 8 ? scales[i] : minimums[i - 8]) << i % 5 * 6;
      store_unaligned(out + word * kWordBytes + 4 * row, bits);
    }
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
    pack_grid<kCoding>(block, codes);
  } else if constexpr (kCoding.is_ternary) {
    pack_digits<kCoding>(block, codes);
  } else {
    for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
      uint32_t words[kCoding.bits] = {};
      pack_planes<kCoding.bits>(block, chunk, words);
      PUNA_UNROLL
      for (int i = 0; i < kCoding.bits; ++i)
        codes[(chunk * kCoding.bits + i) * kPanelRows] = words[i];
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
