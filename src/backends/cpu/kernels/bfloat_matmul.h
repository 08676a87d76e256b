#pragma once

#include "backends/cpu/kernels/float_matmul.h"

// BF16 weights times activations that are rounded to BF16. A panel is [pair of
// columns][kPanelRows], and an odd last column is paired with zero.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kBFloatSlab = 2 * kFloatSlab / kLeftFloats<BFloatPair>;

inline size_t bfloat_panel_bytes(int columns) {
  return float_panel_bytes<BFloatPair>(divide_up(columns, 2));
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
  auto* const packed = reinterpret_cast<BFloatPair*>(panel) + first_row;
  pack_elements(source, rows, row_bytes, packed);
  for (size_t row = 0; columns % 2 == 1 && row < size_t(rows); ++row) {
    packed[size_t(columns / 2) * kPanelRows + row] =
        BFloatPair(load_unaligned<uint16_t>(source + (row + 1) * row_bytes - sizeof(BFloat)));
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
  multiply_floats<BFloatPair>(panel, divide_up(columns, 2), x, sums, next);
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
