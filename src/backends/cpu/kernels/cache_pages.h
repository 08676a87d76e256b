#pragma once

#include "backends/cpu/kernels/transpose.h"

// How keys and values lie in a page. For keys a lane is a cell: floats lie as
// [vector of cells][column][cell], and integers as panels of weights. For values a lane is a
// column, and each cell is a row in its own format.
namespace puna::cpu::PUNA_ISA {

inline const Family& family(const Format& format);

PUNA_INLINE void store(BFloat* to, F32 x) { store_lowest<2>(to, round_to_bfloat(x) >> 16); }

inline void write_integer_key(const CacheShape& shape, const float* key, size_t slot,
                              uint8_t* keys) {
  const Format& format = *shape.formats.keys;
  const Family& own = family(format);
  uint8_t* const panel = keys + slot / kPanelRows * kPanelRows * shape.key_bytes();
  for (int i = 0; i < shape.key_width; i += kChunk) {
    uint8_t block[SmallBlock<coding::kQ8_0>::kBytes];
    format.encode_padded({key + i, size_t(std::min(kChunk, shape.key_width - i))}, block);
    own.pack(format, block, int(slot % kPanelRows), 1, kChunk, panel + own.panel_bytes(i));
  }
}

// Writes the lanes from `first_lane` on of one vector of cells.
template <class Element>
void write_float_keys(const Matrix& keys, int first_lane, Element* vectors) {
  const I32 rows = lane_numbers() - first_lane;
  const I32 is_written = (rows >= 0) & (rows < keys.rows);
  for (int column = 0; column < keys.width; column += kWidth, vectors += kWidth * kWidth) {
    const int count = std::min(kWidth, keys.width - column);
    if (keys.rows == 1) {
      Element narrowed[kWidth];
      store(narrowed, load_first(keys.data + column, count));
      for (int i = 0; i < count; ++i) vectors[i * kWidth + first_lane] = narrowed[i];
      continue;
    }
    F32 square[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      const int row = std::clamp(lane - first_lane, 0, keys.rows - 1);
      square[lane] = load_first(keys.row(row) + column, count);
    }
    transpose(square);
    for (int i = 0; i < count; ++i) {
      store(vectors + i * kWidth, is_written ? square[i] : load(vectors + i * kWidth));
    }
  }
}

// `keys` has at most the rest of a vector of cells.
inline void write_keys(const CacheShape& shape, const Matrix& keys, int slot, uint8_t* page) {
  const Format* format = shape.formats.keys;
  uint8_t* const vectors = page + slot / kWidth * kWidth * shape.key_bytes();
  if (format == &kF16) {
    write_float_keys(keys, slot % kWidth, reinterpret_cast<Half*>(vectors));
  } else if (format == &kBF16) {
    write_float_keys(keys, slot % kWidth, reinterpret_cast<BFloat*>(vectors));
  } else {
    for (int i = 0; i < keys.rows; ++i) write_integer_key(shape, keys.row(i), slot + i, page);
  }
}

PUNA_INLINE void write_value(const Format& format, std::span<const float> value, uint8_t* row) {
  if (&format != &kF16 && &format != &kBF16) return format.encode_padded(value, row);
  const auto width = int(value.size());
  for (int i = 0; i < width; i += kWidth) {
    const F32 part = load_first(&value[i], width - i);
    if (&format == &kF16) {
      store(reinterpret_cast<Half*>(row) + i, part);
    } else {
      store(reinterpret_cast<BFloat*>(row) + i, part);
    }
  }
}

inline void write_cells(const CachedHead& head, int first_cell, const Matrix& keys,
                        const Matrix& values) {
  const CacheShape& shape = head.shape;
  const size_t value_bytes = shape.value_bytes();
  for (int row = 0, count = 0; row < keys.rows; row += count) {
    const int page = (first_cell + row) / kPageCells;
    const int slot = (first_cell + row) % kPageCells;
    count = std::min(keys.rows - row, kWidth - slot % kWidth);
    write_keys(shape, keys.part(row, count, 0, keys.width), slot, head.keys(page));
    uint8_t* const cells = head.values(page) + slot * value_bytes;
    for (int i = 0; i < count; ++i) {
      write_value(*shape.formats.values, values[row + i], cells + i * value_bytes);
    }
  }
}

// Decodes one block of each of `cells` rows into out[cell][kChunk].
template <Coding kCoding>
void decode_values(const uint8_t* block, size_t stride, int cells, float* out) {
  using Layout = SmallBlock<kCoding>;
  for (; cells > 0; --cells, block += stride, out += kChunk) {
    const F32 scale = splat(load_unaligned<Half>(block));
    const auto* bytes = reinterpret_cast<const int8_t*>(block + Layout::kCodesAt);
    F32 values[kChunk / kWidth];
    PUNA_UNROLL
    for (int column = 0; column < kChunk; column += kWidth) {
      I32 codes = kCoding.bits == 8 ? load(bytes + column)
                                    : load(bytes + column % 16) >> column / 16 * 4 & 15;
      if constexpr (kCoding.bits == 5) {
        const I32 fifth_bits = splat(load_unaligned<int32_t>(block + Layout::kFifthBitsAt));
        codes |= fifth_bits >> (lane_numbers() + column) << 4 & 16;
      }
      // The product is exact, so it rounds once either way.
      values[column / kWidth] =
          kCoding.has_minimum
              ? fma(to_float(codes), scale, splat(load_unaligned<Half>(block + Layout::kOffsetAt)))
              : to_float(kCoding.bits == 8 ? codes : codes - kCoding.zero) * scale;
    }
    PUNA_UNROLL
    for (int v = 0; v < kChunk / kWidth; ++v) store(out + v * kWidth, values[v]);
  }
}

inline auto value_decoder(const Format& format) {
  if (&format == &kQ4_0) return decode_values<coding::kQ4_0>;
  if (&format == &kQ4_1) return decode_values<coding::kQ4_1>;
  if (&format == &kQ5_0) return decode_values<coding::kQ5_0>;
  if (&format == &kQ5_1) return decode_values<coding::kQ5_1>;
  return decode_values<coding::kQ8_0>;
}

}  // namespace puna::cpu::PUNA_ISA
