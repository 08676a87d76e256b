#pragma once

#include "backends/cpu/kernels/float_matmul.h"

// BF16 weights times activations that are rounded to BF16. With `bfloat_dot`, an element of a panel
// is a pair of columns. Without it, the two swap places, so that FMAs add in that instruction's
// order. An odd last column is paired with zero.
namespace puna::cpu::PUNA_ISA {

using BFloatElement = std::conditional_t<kIsZen, BFloatPair, BFloat>;
inline constexpr int kElementColumns = sizeof(BFloatElement) / sizeof(BFloat);
inline constexpr int kBFloatSlab = kElementColumns * kFloatSlab;

inline size_t bfloat_panel_bytes(int columns) {
  return float_panel_bytes<BFloat>(round_up(columns, 2));
}

// Zeroes each BF16 that is below kSmallestBFloat.
PUNA_INLINE U32 without_tiny(U32 pairs) {
  using I16 = int16_t __attribute__((vector_size(sizeof(U32))));
  constexpr auto kSmallest = int16_t(std::bit_cast<uint32_t>(kSmallestBFloat) >> 16);
  return U32((I16(pairs) & INT16_MAX) < kSmallest ? I16{} : I16(pairs));
}

inline void pack_bfloats(const Format& /*format*/, const uint8_t* source, int first_row, int rows,
                         int columns, uint8_t* panel) {
  const size_t row_bytes = columns * sizeof(BFloat);
  auto* const packed = reinterpret_cast<BFloatElement*>(panel) + first_row;
  pack_elements<kIsZen ? 0 : 1>(source, rows, row_bytes, packed);
  for (size_t row = 0; columns % 2 == 1 && row < size_t(rows); ++row) {
    const auto last = load_unaligned<uint16_t>(source + (row + 1) * row_bytes - sizeof(BFloat));
    // The last pair, or else the zero that comes before the last column.
    packed[size_t(columns - 1) / kElementColumns * kPanelRows + row] =
        BFloatElement(kIsZen ? last : 0);
  }
  for (size_t at = 0; at < bfloat_panel_bytes(columns); at += sizeof(U32)) {
    store_lowest<4>(panel + at, without_tiny(load_as<U32>(panel + at)));
  }
}

struct RoundToBFloats {
  PUNA_INLINE void operator()(F32 x, float* slab, int column) const {
    const U32 rounded = without_tiny(round_to_bfloat(x));
    if constexpr (kIsZen) {
      store_lowest<2>(slab + column / 2, rounded >> 16);
    } else {
      store(slab + column, F32(swap_lanes<1>(rounded)));
    }
  }
};

inline void prepare_bfloats(const float* const* rows, int columns, Activations out) {
  convert_rows<kBFloatSlab>(rows, columns, out, RoundToBFloats());
}

inline void multiply_bfloats(const uint8_t* panel, int columns, Activations x, float* sums,
                             const uint8_t* next) {
  multiply_floats<BFloatElement>(panel, round_up(columns, 2) / kElementColumns, x, sums, next);
}

inline constexpr Family kBFloatFamily = {
    .slab_columns = kBFloatSlab,
    .slab_token_bytes = kFloatSlab * sizeof(float),
    .fewest_block_rows = kFewestBlockRows,
    .panel_bytes = bfloat_panel_bytes,
    .pack = pack_bfloats,
    .prepare = prepare_bfloats,
    .multiply = multiply_bfloats,
};

}  // namespace puna::cpu::PUNA_ISA
