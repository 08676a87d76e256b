#pragma once

#include "backends/cpu/kernels/basics.h"

// How integer weights lie in a panel, at about the size that they have in the file. A panel is a
// run of blocks, and every field of a block holds its value for each of the panel's rows in turn:
//
//   the scale, and the minimum if there is one     16 bits each, or 8 for an exponent
//   the groups' multiples of them, if any          bytes or words; see `multiple`
//   the codes                                      32-bit words; see `quad` and the two after it
//
// A quad is four neighbouring codes, one in each byte: what a byte dot product takes for a lane.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kChunkQuads = kChunk / 4;
inline constexpr size_t kWordBytes = 4 * kPanelRows;
inline constexpr int kDigitsInByte = 5;

using U8 = uint8_t __attribute__((vector_size(sizeof(I32))));
using I8 = int8_t __attribute__((vector_size(sizeof(I32))));

template <Coding kCoding>
struct PanelBlock {
  static constexpr int kChunks = kCoding.block / kChunk;
  static constexpr int kGroups = kCoding.groups();
  static constexpr bool kOnGrid = kCoding.grid.span > 0;
  // Whether any quad can be read by itself.
  static constexpr bool kIsPlain = !kOnGrid && !kCoding.is_ternary;

  static constexpr int kScaleBytes = kCoding.scale_type == ScaleType::half       ? 2
                                     : kCoding.scale_type == ScaleType::exponent ? 1
                                                                                 : 0;
  static constexpr int kMultipleBytes = kCoding.multiples == Multiples::none       ? 0
                                        : kCoding.multiples == Multiples::six_bits ? 12
                                        : kCoding.multiples == Multiples::odd      ? kGroups / 2
                                                                                   : kGroups;
  // On a grid, the words hold the indices' low bytes, then their high bits, then the signs.
  static constexpr int kIndices = kOnGrid ? kCoding.block / kCoding.grid.span : 0;
  static constexpr int kHighBits = kOnGrid ? kCoding.grid.index_bits - 8 : 0;
  static constexpr int kHighWord = kIndices / 4;
  static constexpr int kSignWord = kHighWord + kIndices * kHighBits / 32;
  static constexpr int kWords = kOnGrid ? kSignWord + (kCoding.grid.has_signs ? kChunks : 0)
                                : kCoding.is_ternary ? divide_up(kCoding.block / 4, kDigitsInByte)
                                                     : kChunks * kCoding.bits;

  static constexpr size_t kMinimumAt = size_t{kScaleBytes} * kPanelRows;
  static constexpr size_t kMultiplesAt = kMinimumAt * (kCoding.has_minimum ? 2 : 1);
  static constexpr size_t kCodesAt = kMultiplesAt + size_t{kMultipleBytes} * kPanelRows;
  static constexpr size_t kChunkBytes = kCoding.bits * kWordBytes;
  static constexpr size_t kBytes = kCodesAt + kWords * kWordBytes;
};

// Moves bits from `from` to `to`, in a word or in each lane.
template <class Word>
PUNA_INLINE Word move_bits(Word word, int from, int to) {
  return to >= from ? word << (to - from) : word >> (from - to);
}

// A chunk's codes are cut into planes of 8, 4, 2 or 1 bits, the widest lowest. A plane has a word
// for each of its bits, which hold quad after quad from the bottom of each byte.
struct Plane {
  int first_bit;
  int bits;

  constexpr Plane(int code_bits, int first)
      : first_bit(first), bits(int(std::bit_floor(unsigned(code_bits - first)))) {}
  constexpr int end() const { return first_bit + bits; }
  constexpr int word(int quad) const { return first_bit + quad * bits / 8; }
  constexpr int position(int quad) const { return quad * bits % 8; }
  constexpr uint32_t mask() const { return ((1U << bits) - 1) * 0x01010101U; }
};

// Quad `index` of a chunk, with each code moved up by `kShift` bits.
template <int kBits, int kShift, int kFirstBit = 0>
PUNA_INLINE U32 quad(const uint8_t* chunk, int index) {
  constexpr Plane kPlane(kBits, kFirstBit);
  const U32 word = load_as<U32>(chunk + kPlane.word(index) * kWordBytes);
  const U32 part = move_bits(word, kPlane.position(index), kFirstBit + kShift) &
                   kPlane.mask() << (kFirstBit + kShift);
  if constexpr (kPlane.end() < kBits) {
    return part | quad<kBits, kShift, kPlane.end()>(chunk, index);
  } else {
    return part;
  }
}

// Calls take(index, quad) for each of a block's quads. A byte is a fraction of 256, less 128, whose
// first ternary digits are five quads' codes.
template <Coding kCoding, class Take>
PUNA_INLINE void ternary_quads(const uint8_t* words, Take take) {
  PUNA_UNROLL
  for (int word = 0; word < PanelBlock<kCoding>::kWords; ++word) {
    U8 rest = load_as<U8>(words + word * kWordBytes);
    PUNA_UNROLL
    for (int digit = 0; digit < kDigitsInByte; ++digit) {
      const int index = word * kDigitsInByte + digit;
      if (index < kCoding.block / 4) take(index, U32(-(I8(rest) > -43) - (I8(rest) > 42)));
      rest += rest + rest;
    }
  }
}

// The codes of a chunk's run of eight, without their signs, as an entry of eight codes has them.
template <Coding kCoding, class Vector>
PUNA_INLINE Vector run_codes(const Vector* pairs, int run) {
  constexpr Grid kGrid = kCoding.grid;
  const Vector* pair = pairs + (kGrid.span == 8 ? run / 2 : run);
  if constexpr (kWidth < 16) {
    return kGrid.span == 8 ? gather(kGrid.entries, pair, run % 2)
                           : gather(kGrid.entries, pair, 0) | gather(kGrid.entries, pair, 1) << 4;
  } else {
    // Only IQ1 has no signs, and the top bit of its index is the top bit of each code.
    constexpr int kBits = kGrid.index_bits - (kGrid.has_signs ? 0 : 1);
    const Vector words = look_up_words<kBits>(kGrid.short_entries, *pair);
    if constexpr (kGrid.span == 4) {
      const Vector swapped = (words ^ words >> 12) & 0xF0F0;
      return words ^ swapped ^ swapped << 12;
    }
    const Vector codes = run % 2 == 0 ? (words & 0x3333) | (words << 14 & 0x33330000)
                                      : (words >> 16 & 0x3333) | (words >> 2 & 0x33330000);
    if constexpr (kGrid.has_signs) return codes;
    return codes | (Vector(I32(*pair << (31 - kBits - run % 2 * 16)) >> 31) & 0x88888888);
  }
}

// As ternary_quads, for a grid. Each half of a word holds the parts of every other index, and a
// chunk's signs are a word in which bit n / 2 + n % 2 * 4 of each byte belongs to quad n.
template <Coding kCoding, class Take>
PUNA_INLINE void grid_quads(const uint8_t* words, Take take) {
  using Layout = PanelBlock<kCoding>;
  constexpr Grid kGrid = kCoding.grid;
  constexpr uint32_t kHighMask = ((1U << Layout::kHighBits) - 1) * 0x01000100U;
  U32 pairs[Layout::kIndices / 2];
  PUNA_UNROLL
  for (int pair = 0; pair < Layout::kIndices / 2; ++pair) {
    const int position = pair * Layout::kHighBits;
    pairs[pair] = load_as<U32>(words + pair / 2 * kWordBytes) >> pair % 2 * 8 & 0x00FF00FF;
    if constexpr (Layout::kHighBits > 0) {
      const U32 high = load_as<U32>(words + (Layout::kHighWord + position / 16) * kWordBytes);
      pairs[pair] |= move_bits(high, position % 16, 8) & kHighMask;
    }
  }
  PUNA_PRAGMA(GCC unroll 1)
  for (int chunk = 0; chunk < Layout::kChunks; ++chunk) {
    const U32* own = pairs + chunk * (kChunk / kGrid.span / 2);
    U32 signs{};
    if constexpr (kGrid.has_signs)
      signs = load_as<U32>(words + (Layout::kSignWord + chunk) * kWordBytes);
    PUNA_UNROLL
    for (int run = 0; run < 4; ++run) {
      U32 both = run_codes<kCoding>(own, run);
      both |= signs << (3 - run) & 0x88888888;
      take(chunk * kChunkQuads + 2 * run, both & 0x0F0F0F0F);
      take(chunk * kChunkQuads + 2 * run + 1, both >> 4 & 0x0F0F0F0F);
    }
  }
}

// A group's factors, for the rows of one vector.
struct GroupFactors {
  F32 scale;
  F32 negative_minimum;
};

template <Coding kCoding>
PUNA_INLINE I32 multiples_byte(const uint8_t* block, int row, int index) {
  return load(reinterpret_cast<const int8_t*>(block) + PanelBlock<kCoding>::kMultiplesAt +
              index * kPanelRows + row);
}

template <Coding kCoding>
PUNA_INLINE U32 multiples_word(const uint8_t* block, int row, int index) {
  return load_as<U32>(block + PanelBlock<kCoding>::kMultiplesAt + index * kWordBytes + 4 * row);
}

// Multiple `index` of a block, for the rows from `row` on: the scales', then the minimums'.
template <Coding kCoding>
PUNA_INLINE F32 multiple(const uint8_t* block, int row, int index) {
  constexpr int kGroups = kCoding.groups();
  switch (kCoding.multiples) {
    case Multiples::none: return splat(1.0F);
    case Multiples::byte: return to_float(multiples_byte<kCoding>(block, row, index));
    case Multiples::nibble:
      return to_float(multiples_byte<kCoding>(block, row, index % kGroups) >> index / kGroups * 4 &
                      15);
    case Multiples::odd:
      return to_float(
          (move_bits(multiples_byte<kCoding>(block, row, index / 2), index % 2 * 4, 1) & 30) | 1);
    case Multiples::six_bits:
      // Three words have five each, and the last has the top two bits of all three.
      if (index < 15)
        return to_float(I32(multiples_word<kCoding>(block, row, index / 5) >> index % 5 * 6 & 63));
      return to_float(I32(multiples_word<kCoding>(block, row, 0) >> 30 |
                          multiples_word<kCoding>(block, row, 1) >> 30 << 2 |
                          multiples_word<kCoding>(block, row, 2) >> 30 << 4));
    case Multiples::float8: break;
  }
  const I32 bits = multiples_byte<kCoding>(block, row, index);
  return bits < 8 ? to_float(bits) * 0x1p-9F : F32((bits + (120 << 3)) << 20);
}

template <Coding kCoding>
PUNA_INLINE F32 read_scale(const uint8_t* block, int row) {
  if constexpr (kCoding.scale_type == ScaleType::exponent) {
    const I32 exponent = load(reinterpret_cast<const int8_t*>(block) + row) & 255;
    return F32(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
  } else if constexpr (kCoding.scale_type == ScaleType::half) {
    return load(reinterpret_cast<const Half*>(block) + row) * kCoding.unit;
  } else {
    return splat(kCoding.unit);
  }
}

// Writes out[group][kVectors], for the vectors of rows from `first_row` on.
template <Coding kCoding, int kVectors>
PUNA_INLINE void read_factors(const uint8_t* block, int first_row, GroupFactors* out) {
  using Layout = PanelBlock<kCoding>;
  PUNA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int row = first_row + v * kWidth;
    const F32 scale = read_scale<kCoding>(block, row);
    PUNA_UNROLL
    for (int g = 0; g < Layout::kGroups; ++g) {
      out[g * kVectors + v].scale = scale * multiple<kCoding>(block, row, g);
    }
    if constexpr (kCoding.has_minimum) {
      const F32 minimum = -load(reinterpret_cast<const Half*>(block + Layout::kMinimumAt) + row);
      PUNA_UNROLL
      for (int g = 0; g < Layout::kGroups; ++g) {
        out[g * kVectors + v].negative_minimum =
            minimum * multiple<kCoding>(block, row, Layout::kGroups + g);
      }
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
