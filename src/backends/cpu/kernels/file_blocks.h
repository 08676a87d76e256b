#pragma once

#include "backends/cpu/kernels/integer_panel.h"
#include "backends/cpu/kernels/transpose.h"

// What Format::unpack does for one block, done for the same block of a vector of rows. Weights that
// stay in their file are packed at every use, so this has to keep up with memory. weights/quant
// describes the layouts.
namespace puna::cpu::PUNA_ISA {

PUNA_INLINE U32 bits_at(const U32* words, int first, int count) {
  return words[first / 32] >> first % 32 & ((1U << count) - 1);
}

// Gives a byte to each of four fields of one or two bits.
PUNA_INLINE U32 spread_quad(U32 four, int bits) {
  const U32 pairs = four | four << (16 - 2 * bits);
  return (pairs | pairs << (8 - bits)) & ((1U << bits) - 1) * 0x01010101U;
}

// Runs of bytes, whose lowest `bits` belong to their first codes, the next bits to the next, and so
// on. With a `run` of 0, the codes are in order.
struct CodeField {
  int at = 0;
  int bits = 0;
  int run = 0;

  PUNA_INLINE U32 quad(const U32* words, int index) const {
    if (run == 0) return spread_quad(bits_at(words, 4 * bits * index, 4 * bits), bits);
    const int run_words = run / 4;
    const int part = index / run_words;
    const int parts = 8 / bits;
    return words[part / parts * run_words + index % run_words] >> part % parts * bits &
           ((1U << bits) - 1) * 0x01010101U;
  }
};

struct FileBlock {
  CodeField low = {};
  CodeField high = {};
  int scale_at = 0;      // the minimum follows it
  int multiples_at = 0;  // the start of a piece that holds the multiples
};

template <Coding kCoding>
constexpr FileBlock file_block() {
  using Small = SmallBlock<kCoding>;
  if (kCoding == coding::kMXFP4) return {{1, 4, 16}};
  if (kCoding.block == kChunk && kCoding.bits == 8) return {{Small::kCodesAt, 8, 32}};
  if (kCoding.block == kChunk) {
    return {{Small::kCodesAt, 4, 16}, {Small::kFifthBitsAt, kCoding.bits - 4, 0}};
  }
  if (kCoding == coding::kQ1_0 || kCoding == coding::kQ2_0) return {{2, kCoding.bits, 0}};
  if (kCoding == coding::kQ2_K) return {{16, 2, 32}, {}, 80};
  if (kCoding == coding::kQ3_K) return {{32, 2, 32}, {0, 1, 32}, 108, 92};
  if (kCoding == coding::kQ4_K) return {{16, 4, 32}};
  if (kCoding == coding::kQ5_K) return {{48, 4, 32}, {16, 1, 32}};
  if (kCoding == coding::kQ6_K) return {{0, 4, 64}, {128, 2, 32}, 208, 192};
  if (kCoding == coding::kTQ2_0) return {{0, 2, 32}, {}, 64};
  if (kCoding == coding::kNVFP4) return {{4, 4, 8}};
  if (kCoding == coding::kIQ4_XS) return {{8, 4, 16}};
  return {};  // a format on a grid; see file_grids.h
}

// In the lowest byte of each lane: multiple `index` of the scales and then of the minimums, or in
// Q2_K, a nibble of each.
template <Coding kCoding>
PUNA_INLINE U32 file_multiple(const U32* piece, int index) {
  if constexpr (kCoding.multiples == Multiples::six_bits) {
    const int own = 32 + index / 8 * 32 + index % 4 * 8;
    if (index % 8 < 4) return bits_at(piece, own, 6);
    return bits_at(piece, 96 + index % 4 * 8 + index / 8 * 4, 4) | bits_at(piece, own + 6, 2) << 4;
  } else if constexpr (kCoding == coding::kQ3_K) {
    return (bits_at(piece, 32 + index % 8 * 8 + index / 8 * 4, 4) |
            bits_at(piece, 96 + index % 4 * 8 + index / 4 * 2, 2) << 4) -
           32;
  } else if constexpr (kCoding == coding::kIQ4_XS) {
    return (bits_at(piece, 32 + 4 * index, 4) | bits_at(piece, 16 + 2 * index, 2) << 4) - 32;
  } else if constexpr (kCoding == coding::kNVFP4) {
    return bits_at(piece, 8 * index, 7) & U32(bits_at(piece, 8 * index, 8) != 0x7F);
  } else {
    return bits_at(piece, 8 * index, 8);
  }
}

}  // namespace puna::cpu::PUNA_ISA
