#pragma once

#include "backends/cpu/kernels/float_tile.h"
#include "backends/cpu/kernels/transpose.h"

// Float weights. A panel is [column][kPanelRows], in the file's own element type.
namespace puna::cpu::PUNA_ISA {

template <class Element>
size_t float_panel_bytes(int columns) {
  return size_t(columns) * kPanelRows * sizeof(Element);
}

// Packs a cache line of every row at a time, and prefetches the rows that follow. Returns how many
// columns it packed.
template <size_t kSwap, class Element>
size_t pack_whole_lines(const uint8_t* source, size_t row_bytes, Element* packed) {
  constexpr int kLineColumns = kCacheLine / sizeof(Element);
  constexpr int kWordColumns = 4 / sizeof(Element);
  const size_t lines = row_bytes / kCacheLine;
  Prefetch prefetch{address_of(source) + kPanelRows * row_bytes, size_t{kWidth} * kCacheLine};
  for (size_t line = 0; line < lines; ++line, packed += kLineColumns * kPanelRows) {
    PUNA_PRAGMA(GCC unroll 1)
    for (int row = 0; row < kPanelRows; row += kWidth) {
      prefetch.advance<kWidth>();
      U32 words[kCacheLine / 4];
      FileRows{source + row * row_bytes + line * kCacheLine, row_bytes}.read(0, kCacheLine, words);
      for (int word = 0; word < kCacheLine / 4; ++word) {
        PUNA_UNROLL
        for (int i = 0; i < kWordColumns; ++i) {
          store_lowest<sizeof(Element)>(
              packed + ((word * kWordColumns + i) ^ kSwap) * kPanelRows + row,
              words[word] >> 32 / kWordColumns * i);
        }
      }
    }
  }
  return lines * kLineColumns;
}

// Packs the whole elements in each row's bytes. With a kSwap of 1, neighbouring columns swap
// places.
template <size_t kSwap = 0, class Element>
void pack_elements(const uint8_t* source, int rows, size_t row_bytes, Element* packed) {
  const size_t columns = row_bytes / sizeof(Element);
  const size_t done = rows == kPanelRows ? pack_whole_lines<kSwap>(source, row_bytes, packed) : 0;
  constexpr size_t kRun = 128;  // columns whose packed form stays in L1
  for (size_t start = done; start < columns; start += kRun) {
    const size_t end = std::min(columns, start + kRun);
    for (int row = 0; row < rows; ++row) {
      const uint8_t* from = source + row * row_bytes;
      Prefetch{address_of(from) + end * sizeof(Element)}
          .advance<kRun * sizeof(Element) / kCacheLine>();
      for (size_t i = start; i < end; ++i) {
        packed[(i ^ kSwap) * kPanelRows + row] =
            load_unaligned<Element>(from + i * sizeof(Element));
      }
    }
  }
}

template <class Element>
void pack_floats(const Format& /*format*/, const uint8_t* source, int first_row, int rows,
                 int columns, uint8_t* panel) {
  pack_elements(source, rows, columns * sizeof(Element),
                reinterpret_cast<Element*>(panel) + first_row);
}

// Calls convert(vector, out, column) for each vector of activations, with its slab and its place
// there.
template <int kSlabColumns, class Convert>
PUNA_INLINE void convert_rows(const float* const* rows, int columns, Activations out,
                              Convert convert) {
  for (int start = 0; start < columns; start += kSlabColumns, out.data += out.slab_stride) {
    const int count = std::min(kSlabColumns, columns - start);
    for (size_t token = 0; token < size_t(out.tokens); ++token) {
      const float* row = rows[token] + start;
      float* const slab = reinterpret_cast<float*>(out.data) + token * kFloatSlab;
      for (int i = 0; i < count; i += kWidth) convert(load_first(row + i, count - i), slab, i);
    }
  }
}

struct KeepFloats {
  PUNA_INLINE void operator()(F32 x, float* slab, int column) const { store(slab + column, x); }
};

inline void prepare_floats(const float* const* rows, int columns, Activations out) {
  convert_rows<kFloatSlab>(rows, columns, out, KeepFloats());
}

inline constexpr int kFloatTileTokens = kSumRegisters / std::max(2, 16 / kWidth);

template <class Element>
void multiply_slab(const Element* slab, int depth, Activations x, float* sums, bool from_zero,
                   Prefetch prefetch, int slowness) {
  const Tiling tiling(x.tokens, kFloatTileTokens);
  for (int tile = 0; tile < tiling.tiles; ++tile) {
    const size_t first = tiling.first(tile);
    const FloatProduct<Element> product{
        .left = reinterpret_cast<const float*>(x.data) + first * kFloatSlab,
        .right = slab,
        .right_step = kPanelRows,
        .right_vector_step = kWidth,
        .depth = depth,
        .sums = sums + first * kPanelRows,
        .sums_stride = kPanelRows,
        .from_zero = from_zero,
    };
    float_rows<kFloatTileTokens, kPanelVectors, 2>(tiling.rows(tile), kPanelVectors, product,
                                                   prefetch, tiling.tiles * slowness);
  }
}

template <class Element>
void multiply_floats(const uint8_t* panel, int columns, Activations x, float* sums,
                     const uint8_t* /*next*/) {
  for (int start = 0; start < columns; start += kFloatSlab, x.data += x.slab_stride) {
    const auto* slab = reinterpret_cast<const Element*>(panel) + size_t(start) * kPanelRows;
    const int depth = std::min(kFloatSlab, columns - start);
    const Prefetch prefetch{address_of(slab) + float_panel_bytes<Element>(kFloatSlab)};
    // Eight-bit floats take too long to widen in every tile. A half holds each of them exactly.
    if constexpr (sizeof(Element) == 1) {
      if (x.tokens > kFloatTileTokens) {
        alignas(kCacheLine) Half halves[kFloatSlab * kPanelRows];
        for (int i = 0; i < depth * kPanelRows; i += kWidth) store(halves + i, load(slab + i));
        multiply_slab(halves, depth, x, sums, start == 0, prefetch, 2);
        continue;
      }
    }
    multiply_slab(slab, depth, x, sums, start == 0, prefetch, 1);
  }
}

template <class Element>
inline constexpr Family kFloatFamily = {
    .slab_columns = kFloatSlab,
    .slab_token_bytes = kFloatSlab * sizeof(float),
    .fewest_block_rows = kFewestBlockRows,
    .panel_bytes = float_panel_bytes<Element>,
    .pack = pack_floats<Element>,
    .prepare = prepare_floats,
    .multiply = multiply_floats<Element>,
};

}  // namespace puna::cpu::PUNA_ISA
