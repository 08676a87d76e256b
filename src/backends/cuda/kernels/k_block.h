#pragma once

#include "backends/cuda/kernels/basics.h"
#include "backends/cuda/tile_layout.h"

namespace puna::cuda {

// A lane's share of one k-block of a tile. Callers unroll their loops, so that every index here is
// a constant and the words stay in registers.
template <int kLayoutIndex>
class KBlock {
 public:
  static constexpr TileLayout kLayout = kLayouts[kLayoutIndex];
  PUNA_DEVICE void load(const uint32_t* words) {
    load_words<kCodeWords, kWarp>(words, lane_index(), codes_);
    load_words<kScaleWords, kWarp / 4>(words + kWarp * kCodeWords, lane_index() / 4, scales_);
  }

  // A chunk's values as signed bytes.
  PUNA_DEVICE Words<4> bytes(int chunk, Address grid) const {
    Words<4> values;
    PUNA_UNROLL
    for (int row = 0; row < 2; ++row) {
      Words<2> run;
      if constexpr (kLayout.storage == Storage::grid) {
        run = from_grid(2 * chunk + row, grid);
      } else if constexpr (kLayout.storage == Storage::table) {
        run = {{from_table(codes_[2 * chunk + row]), from_table(codes_[2 * chunk + row] >> 16)}};
      } else {
        run = {{from_planes(4 * chunk + row), from_planes(4 * chunk + 2 + row)}};
      }
      values[row] = run[0];
      values[2 + row] = run[1];
    }
    return values;
  }

  // Half `part` of a chunk, as F16s. For half_pairs, parts 2 and 3 are the rounding errors.
  PUNA_DEVICE Words<4> halves(int chunk, int part) const {
    Words<4> values;
    PUNA_UNROLL
    for (int i = 0; i < 4; ++i) {
      if constexpr (kLayout.storage == Storage::float8) {
        const uint32_t word = codes_[4 * chunk + 2 * part + i / 2] << i % 2 * 8;
        values[i] = (word & 0x80008000) | (word & 0x7F007F00) >> 1;
      } else {
        values[i] = codes_[chunk * (kLayout.bits / 2) + 4 * part + i];
      }
    }
    return values;
  }

  // The group's scale or, if `kind` is 1, its minimum.
  PUNA_DEVICE float scale(int group, int row, int kind) const {
    constexpr TileLayout kOwn = kLayout;
    const int scale_at = kOwn.scale_at(group / (kOwn.block_chunks * kOwn.chunk_groups), row, kind);
    float base = kOwn.unit;
    if constexpr (kOwn.scale_type == ScaleType::exponent) {
      const uint32_t exponent = field(scales_, scale_at, 8);
      return as_float(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
    } else if constexpr (kOwn.scale_type == ScaleType::half) {
      base *= widen_half(field(scales_, scale_at, 16));
    }
    if constexpr (kOwn.multiples == Multiples::none) {
      return base;
    } else {
      const uint32_t bits =
          field(scales_, kOwn.multiple_at(group, row, kind), kOwn.multiple_bits());
      if (kOwn.multiples == Multiples::float8) return base * 256 * widen_half(bits << 7);
      if (kOwn.multiples == Multiples::odd) return base * float(int(2 * bits + 1));
      return base * float(kOwn.multiples == Multiples::byte ? int(int8_t(bits)) : int(bits));
    }
  }

 private:
  static constexpr int kCodeWords = kLayout.code_words();
  static constexpr int kScaleWords = kLayout.scale_words();
  static constexpr uint32_t kEachByte = 0x01010101;

  template <int kCount, int kOwners>
  PUNA_DEVICE static void load_words(const uint32_t* words, int owner, uint32_t* out) {
    PUNA_UNROLL
    for (int i = 0; i + 4 <= kCount; i += 4) {
      const Words<4> four =
          read_once(reinterpret_cast<const Words<4>*>(words + word_at(kCount, kOwners, owner, i)));
      PUNA_UNROLL
      for (int j = 0; j < 4; ++j) out[i + j] = four[j];
    }
    PUNA_UNROLL
    for (int i = kCount / 4 * 4; i < kCount; ++i) {
      out[i] = read(words + word_at(kCount, kOwners, owner, i));
    }
  }

  PUNA_DEVICE static uint32_t field(const uint32_t* words, int first, int count) {
    uint32_t bits = words[first / 32] >> first % 32;
    if (first % 32 + count > 32) bits |= words[first / 32 + 1] << (32 - first % 32);
    return bits & ((1U << count) - 1);
  }

  PUNA_DEVICE uint32_t from_planes(int fragment) const {
    constexpr TileLayout kOwn = kLayout;
    if (kOwn.bits == 8) return codes_[fragment];
    uint32_t codes = 0;
    PUNA_UNROLL
    for (int width = 4; width > 0; width /= 2) {
      if ((kOwn.bits & width) == 0) continue;
      const TileLayout::PlanePlace place = kOwn.plane_place(width, fragment);
      codes |= (codes_[place.word] >> place.shift & ((1U << width) - 1) * kEachByte)
               << place.code_shift;
    }
    if (kOwn.zero == 0) return codes;
    // Adding 128 first keeps any byte from borrowing from the next.
    return (codes * kOwn.step + (128 - kOwn.zero) * kEachByte) ^ 128 * kEachByte;
  }

  PUNA_DEVICE static uint32_t from_table(uint32_t nibbles) {
    constexpr Words<4> kTable = kLayout.table;
    return permute_bytes(permute_bytes(kTable[0], kTable[1], nibbles & 0x7777),
                         permute_bytes(kTable[2], kTable[3], nibbles & 0x7777),
                         0x3210 | (nibbles & 0x8888) >> 1);
  }

  PUNA_DEVICE Words<2> from_grid(int run, Address grid) const {
    constexpr TileLayout kOwn = kLayout;
    const uint32_t bits = field(codes_, run * kOwn.run_bits(), kOwn.run_bits());
    const uint32_t mask = (1U << kOwn.index_bits) - 1;
    Words<2> values;
    if constexpr (kOwn.span == 8) {
      values = read(at(Pointer<const Words<2>>{grid}) + (bits & mask));
    } else {
      const uint32_t* entries = at(Pointer<const uint32_t>{grid});
      values = {{read(entries + (bits & mask)), read(entries + (bits >> kOwn.index_bits & mask))}};
    }
    PUNA_UNROLL
    for (int i = 0; i < (kOwn.has_signs ? 2 : 0); ++i) {
      // A bit for each byte. No magnitude is zero, so negating one carries nothing.
      const uint32_t signs = (bits >> (kOwn.run_bits() - 8 + 4 * i) & 15) * 0x00204081 & kEachByte;
      values[i] = (values[i] ^ signs * 255) + signs;
    }
    return values;
  }

  uint32_t codes_[kCodeWords];
  uint32_t scales_[kScaleWords + 1];
};

}  // namespace puna::cuda
