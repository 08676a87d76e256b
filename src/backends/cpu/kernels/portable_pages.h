#pragma once

#include "backends/cpu/kernels/cache_pages.h"
#include "backends/cpu/kernels/integer_panel.h"
#include "backends/cpu/kernels/recurrent.h"

// Pages to and from the reference back end's layout, which is the same on every CPU.
namespace puna::cpu::PUNA_ISA {

// One row of a panel's block, as its format has it. `out` starts as zeros.
template <Coding kCoding>
void unpack_key(const uint8_t* block, size_t row, uint8_t* out) {
  using From = PanelBlock<kCoding>;
  using To = SmallBlock<kCoding>;
  std::copy_n(block + 2 * row, 2, out);
  if (kCoding.has_minimum) {
    std::copy_n(block + From::kMinimumAt + 2 * row, 2, out + To::kOffsetAt);
    out[To::kOffsetAt + 1] ^= 0x80;  // a format adds its minimum, and a panel subtracts it
  }
  for (int i = 0; i < kChunk; ++i) {
    int code = 0;
    for (int bit = 0; bit < kCoding.bits; bit = Plane(kCoding.bits, bit).end()) {
      const Plane plane(kCoding.bits, bit);
      const uint8_t byte = block[From::kCodesAt + plane.word(i / 4) * kWordBytes + 4 * row + i % 4];
      code |= int(byte >> plane.position(i / 4) & plane.mask() & 255) << bit;
    }
    if (kCoding.bits == 8) {
      out[To::kCodesAt + i] = uint8_t(code - kCoding.zero);
    } else {
      out[To::kCodesAt + i % 16] |= (code & 15) << i / 16 * 4;
    }
    if (kCoding.bits == 5) out[To::kFifthBitsAt + i / 8] |= code >> 4 << i % 8;
  }
}

inline auto key_unpacker(const Format& format) {
  if (&format == &kQ4_0) return unpack_key<coding::kQ4_0>;
  if (&format == &kQ4_1) return unpack_key<coding::kQ4_1>;
  if (&format == &kQ5_0) return unpack_key<coding::kQ5_0>;
  if (&format == &kQ5_1) return unpack_key<coding::kQ5_1>;
  return unpack_key<coding::kQ8_0>;
}

inline void convert_cells(const CacheShape& shape, const uint8_t* in, uint8_t* out,
                          Backend::Layout to) {
  const bool to_own = to == Backend::Layout::own;
  const auto copy = [&](size_t own, size_t portable, size_t count) {
    std::copy_n(in + (to_own ? portable : own), count, out + (to_own ? own : portable));
  };
  const Format& format = *shape.formats.keys;
  const size_t key_bytes = shape.key_bytes();
  const size_t value_bytes = shape.value_bytes();
  const size_t width = shape.padded_key_width();
  for (size_t slot = 0; slot < kPageCells; ++slot) {
    const size_t cell = slot * (key_bytes + value_bytes);
    copy(kPageCells * key_bytes + slot * value_bytes, cell + key_bytes, value_bytes);
    const size_t panel = slot / kPanelRows * kPanelRows * key_bytes;
    if (!format.is_integer()) {
      const size_t lane = slot / kWidth * width * kWidth + slot % kWidth;
      for (size_t i = 0; i < width; ++i) copy(2 * (lane + i * kWidth), cell + 2 * i, 2);
    } else if (to_own) {
      family(format).pack(format, in + cell, int(slot % kPanelRows), 1, int(width), out + panel);
    } else {
      for (size_t at = 0; at < key_bytes; at += format.block_bytes) {
        key_unpacker(format)(in + panel + at * kPanelRows, slot % kPanelRows, out + cell + at);
      }
    }
  }
}

inline void convert_scan(const Scan& op, const float* in, float* out, Backend::Layout to) {
  const bool to_own = to == Backend::Layout::own;
  for (int first = 0; first < op.value_width;) {
    const int group = scan_group(op.value_width - first);
    for (size_t i = 0; i < size_t(op.key_width); ++i) {
      const size_t own = size_t(first) * op.key_width + i * group;
      const size_t portable = i * op.value_width + first;
      std::copy_n(in + (to_own ? portable : own), std::min(group, op.value_width - first),
                  out + (to_own ? own : portable));
    }
    first += group;
  }
}

}  // namespace puna::cpu::PUNA_ISA
