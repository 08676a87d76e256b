#pragma once

#include "backends/cpu/kernels/basics.h"

// How integer weights lie in a panel, at the size that they have in the file. A panel is a run of
// blocks, and every field of a block holds its value for each of the panel's rows in turn:
//
//   the scale, and the minimum if there is one     16 bits each, or 8 for an exponent
//   the groups' multiples of them, if any          8 bits each; see `multiple`
//   for each chunk of 32 columns, `bits` words     32 bits each; see `quad`
//
// A quad is four neighbouring codes, one in each byte: what a byte dot product takes for a lane.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kChunkQuads = kChunk / 4;
inline constexpr size_t kWordBytes = 4 * kPanelRows;

template <Coding kCoding>
struct PanelBlock {
  static constexpr int kChunks = kCoding.block / kChunk;
  static constexpr int kGroups = kCoding.groups();
  // A coding with minimums has 16 multiples of six bits, and those fit in 12 bytes.
  static constexpr int kMultipleBytes = kGroups == 1 ? 0 : kCoding.has_minimum ? 12 : kGroups;
  static_assert(kGroups == 1 || !kCoding.has_minimum || kGroups == 8);

  static constexpr size_t kMinimumAt = kPanelRows * (kCoding.exponent_scale ? 1 : sizeof(Half));
  static constexpr size_t kMultiplesAt = kMinimumAt * (kCoding.has_minimum ? 2 : 1);
  static constexpr size_t kCodesAt = kMultiplesAt + size_t{kMultipleBytes} * kPanelRows;
  static constexpr size_t kChunkBytes = kCoding.bits * kWordBytes;
  static constexpr size_t kBytes = kCodesAt + kChunks * kChunkBytes;
};

// A group's factors, for the rows of one vector.
struct GroupFactors {
  F32 scale;
  F32 negative_minimum;
};

// Quad `index` of a chunk. Below eight bits, words 0 to 3 hold the low four bits of two quads each,
// and the words after them hold the remaining bits, quad after quad from the bottom of each byte.
template <int kBits>
PUNA_INLINE I32 quad(const uint8_t* chunk, int index) {
  if constexpr (kBits == 8) {
    return load_as<I32>(chunk + index * kWordBytes);
  } else {
    U32 codes = load_as<U32>(chunk + index / 2 * kWordBytes) >> index % 2 * 4 & 0x0F0F0F0F;
    if constexpr (kBits > 4) {
      constexpr uint32_t kHighBits = ((1 << kBits) - 16) * 0x01010101U;
      const int position = index * (kBits - 4);
      const U32 word = load_as<U32>(chunk + (4 + position / 8) * kWordBytes);
      const int shift = 4 - position % 8;
      codes |= (shift >= 0 ? word << shift : word >> -shift) & kHighBits;
    }
    return I32(codes);
  }
}

// Multiple `index` of a block: the scales', then the minimums'. Of 16 in 12 bytes, the first 12
// have the low six bits of a byte, and each of the others has the top two bits of three bytes.
template <Coding kCoding>
PUNA_INLINE F32 multiple(const int8_t* multiples, int index) {
  if (!kCoding.has_minimum) return to_float(load(multiples + index * kPanelRows));
  if (index < 12) return to_float(load(multiples + index * kPanelRows) & 63);
  const int8_t* bytes = multiples + (index - 12) * kPanelRows;
  return to_float((load(bytes) >> 6 & 3) | (load(bytes + 4 * kPanelRows) >> 4 & 12) |
                  (load(bytes + 8 * kPanelRows) >> 2 & 48));
}

template <Coding kCoding>
PUNA_INLINE F32 read_scale(const uint8_t* block, int row) {
  if constexpr (kCoding.exponent_scale) {
    const I32 exponent = load(reinterpret_cast<const int8_t*>(block) + row) & 255;
    return F32(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
  } else {
    return load(reinterpret_cast<const Half*>(block) + row);
  }
}

// Writes out[group][kVectors], for the vectors of rows from `first_row` on.
template <Coding kCoding, int kVectors>
PUNA_INLINE void read_factors(const uint8_t* block, int first_row, GroupFactors* out) {
  using Layout = PanelBlock<kCoding>;
  PUNA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int row = first_row + v * kWidth;
    const auto* multiples = reinterpret_cast<const int8_t*>(block + Layout::kMultiplesAt) + row;
    const F32 scale = read_scale<kCoding>(block, row);
    PUNA_UNROLL
    for (int g = 0; g < Layout::kGroups; ++g) {
      out[g * kVectors + v].scale =
          Layout::kGroups == 1 ? scale : scale * multiple<kCoding>(multiples, g);
    }
    if constexpr (kCoding.has_minimum) {
      const F32 minimum = -load(reinterpret_cast<const Half*>(block + Layout::kMinimumAt) + row);
      PUNA_UNROLL
      for (int g = 0; g < Layout::kGroups; ++g) {
        out[g * kVectors + v].negative_minimum =
            Layout::kGroups == 1 ? minimum
                                 : minimum * multiple<kCoding>(multiples, Layout::kGroups + g);
      }
    }
  }
}

template <int kBits>
PUNA_INLINE void pack_chunk(const uint8_t* codes, uint32_t* out) {
  uint32_t words[kBits] = {};
  PUNA_UNROLL
  for (int index = 0; index < kChunkQuads; ++index) {
    const auto four = load_unaligned<uint32_t>(codes + 4 * index);
    if constexpr (kBits == 8) {
      words[index] = four;
    } else if constexpr (kBits == 4) {
      words[index / 2] |= four << index % 2 * 4;
    } else {
      const int position = index * (kBits - 4);
      words[index / 2] |= (four & 0x0F0F0F0F) << index % 2 * 4;
      words[4 + position / 8] |= (four >> 4 & 0x0F0F0F0F) << position % 8;
    }
  }
  PUNA_UNROLL
  for (int word = 0; word < kBits; ++word) out[word * kPanelRows] = words[word];
}

template <Coding kCoding>
PUNA_INLINE void pack_block(const Block& block, int row, uint8_t* out) {
  using Layout = PanelBlock<kCoding>;
  if constexpr (kCoding.exponent_scale) {
    out[row] = uint8_t(block.scale);
  } else {
    reinterpret_cast<Half*>(out)[row] = block.scale;
  }
  if (kCoding.has_minimum) reinterpret_cast<Half*>(out + Layout::kMinimumAt)[row] = block.minimum;
  PUNA_UNROLL
  for (int i = 0; i < Layout::kMultipleBytes; ++i) {
    auto byte = uint8_t(kCoding.has_minimum && i >= 8 ? block.minimum_multiples[i - 8]
                                                      : block.scale_multiples[i]);
    if (kCoding.has_minimum) byte |= block.minimum_multiples[4 + i % 4] >> i / 4 * 2 << 6;
    out[Layout::kMultiplesAt + i * kPanelRows + row] = byte;
  }
  for (size_t chunk = 0; chunk < Layout::kChunks; ++chunk) {
    auto* words = reinterpret_cast<uint32_t*>(out + Layout::kCodesAt + chunk * Layout::kChunkBytes);
    pack_chunk<kCoding.bits>(&block.codes[chunk * kChunk], words + row);
  }
}

template <Coding kCoding>
size_t integer_panel_bytes(int columns) {
  return columns / kCoding.block * PanelBlock<kCoding>::kBytes;
}

template <Coding kCoding>
void pack_integers(const Format& format, const uint8_t* source, int rows, int columns,
                   uint8_t* panel) {
  if (rows < kPanelRows) std::memset(panel, 0, integer_panel_bytes<kCoding>(columns));
  const size_t row_bytes = format.bytes_for(columns);
  Block block{};
  for (size_t at = 0; at < row_bytes;
       at += format.block_bytes, panel += PanelBlock<kCoding>::kBytes) {
    for (int row = 0; row < rows; ++row) {
      const uint8_t* bytes = source + row * row_bytes + at;
      Prefetch{address_of(bytes) + 256}
          .advance<divide_up(kCoding.block * kCoding.bits, 8 * kCacheLine - 64)>();
      format.unpack(bytes, block);
      pack_block<kCoding>(block, row, panel);
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
