#pragma once

#include "backends/cpu/kernels/basics.h"

// How keys and values lie in a page. For keys a lane is a cell: floats lie as
// [vector of cells][column][cell], and integers as panels of weights. For values a lane is a
// column, and each cell is a row in its own format.
namespace puna::cpu::PUNA_ISA {

inline const Family& family(const Format& format);

PUNA_INLINE void narrow(const Format& format, const float* from, int count, uint16_t* out) {
  if (&format == &kF16) return store(reinterpret_cast<Half*>(out), load_first(from, count));
  for (int i = 0; i < kWidth; ++i) out[i] = i < count ? uint16_t(to_bfloat(from[i])) : 0;
}

inline void write_key(const CacheShape& shape, const float* key, size_t slot, uint8_t* keys) {
  const Format& format = *shape.formats.keys;
  const int width = shape.key_width;
  if (format.is_integer()) {
    const Family& own = family(format);
    uint8_t* const panel = keys + slot / kPanelRows * kPanelRows * shape.key_bytes();
    for (int i = 0; i < width; i += kChunk) {
      uint8_t block[SmallBlock<coding::kQ8_0>::kBytes];
      format.encode_padded({key + i, size_t(std::min(kChunk, width - i))}, block);
      own.pack(format, block, int(slot % kPanelRows), 1, kChunk, panel + own.panel_bytes(i));
    }
    return;
  }
  auto* const lane =
      reinterpret_cast<uint16_t*>(keys) + slot / kWidth * width * kWidth + slot % kWidth;
  for (int i = 0; i < width; i += kWidth) {
    uint16_t narrowed[kWidth];
    narrow(format, key + i, width - i, narrowed);
    for (int j = 0; j < std::min(kWidth, width - i); ++j)
      lane[size_t(i + j) * kWidth] = narrowed[j];
  }
}

inline void write_cell(const CachedHead& head, int cell, const float* key, const float* value) {
  const CacheShape& shape = head.shape;
  const size_t slot = cell % kPageCells;
  write_key(shape, key, slot, head.keys(cell / kPageCells));
  const Format& format = *shape.formats.values;
  uint8_t* const row = head.values(cell / kPageCells) + slot * shape.value_bytes();
  if (format.is_integer()) return format.encode_padded({value, size_t(shape.value_width)}, row);
  for (int i = 0; i < shape.value_width; i += kWidth) {
    narrow(format, value + i, shape.value_width - i, reinterpret_cast<uint16_t*>(row) + i);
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
