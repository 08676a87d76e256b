#pragma once

#include "backends/cuda/kernels/basics.h"

// Keys and values into the bytes of a cell, rounded as the reference rounds them, and out again.
namespace puna::cuda {

PUNA_DEVICE uint16_t& half_word(uint8_t* bytes) { return *reinterpret_cast<uint16_t*>(bytes); }

// A warp's lanes hold the block.
PUNA_DEVICE void encode_block(const CellFormat& format, float x, uint8_t* out) {
  const int lane = lane_index();
  const float largest = as_float(most_over<kWarp>(bits_of(x) & 0x7FFFFFFF));
  const int highest_code = (1 << format.bits) - 1;
  const int zero = format.has_minimum ? 0 : 1 << (format.bits - 1);
  float lowest = 0;
  float scale = largest / 127;
  if (format.has_minimum) {
    lowest = -most_over<kWarp>(-x);
    scale = (most_over<kWarp>(x) - lowest) / float(highest_code);
  } else if (format.bits < 8) {
    const int first = -most_over<kWarp>(fabsf(x) == largest ? -lane : 1 - kWarp);
    scale = from_lane(x, first) / float(-zero);
  }
  const float inverse = 1 / scale;
  const float exact = is_finite(scale) && is_finite(inverse) ? (x - lowest) * inverse : 0;
  if (lane == 0) half_word(out) = uint16_t(pack_halves(scale, 0));
  if (lane == 1 && format.has_minimum) half_word(out + 2) = uint16_t(pack_halves(lowest, 0));
  uint8_t* codes = out + format.codes_at;
  if (format.bits == 8) {
    codes[lane] = uint8_t(int(exact + copysignf(0x1.FFFFFEp-2F, exact)));
    return;
  }
  const uint32_t code = least(highest_code, int(exact + (float(zero) + 0.5F)));
  const uint32_t later = shuffle(code, lane ^ 16);
  if (lane < 16) codes[lane] = uint8_t((code & 15) | later << 4);
  if (format.bits == 4) return;
  const uint32_t fifth_bits = sum_over<kWarp>(code >> 4 << lane);
  if (lane < 4) codes[lane - 4] = uint8_t(fifth_bits >> 8 * lane);
}

// A whole warp calls this. `value_at` gives each column.
template <class ValueAt>
PUNA_DEVICE void encode_cell(const CellFormat& format, int width, uint8_t* out, ValueAt value_at) {
  for (int first = 0; first < width; first += kWarp) {
    const int column = first + lane_index();
    const float x = value_at(least(column, width - 1), column < width);
    if (format.bits < 16) {
      encode_block(format, x, out + first / kWarp * format.block_bytes);
    } else if (column < width) {
      const uint32_t bits = bits_of(x);
      half_word(out + 2 * column) =
          uint16_t(format.is_bfloat ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : pack_halves(x, 0));
    }
  }
}

// The eight columns from `first` on, as halves.
PUNA_DEVICE Words<4> decode_run(const CellFormat& format, uint8_t* cell, int first, int width) {
  float run[8];
  if (format.bits == 16) {
    PUNA_UNROLL
    for (int i = 0; i < 8; ++i) {
      const uint32_t bits = first + i < width ? half_word(cell + 2 * (first + i)) : 0;
      run[i] = format.is_bfloat ? as_float(bits << 16) : widen_half(bits);
    }
    return pack_run(run);
  }
  uint8_t* block = cell + first / 32 * format.block_bytes;
  const int start = first % 32;
  const float scale = widen_half(half_word(block));
  const float offset = format.has_minimum ? widen_half(half_word(block + 2)) : 0;
  const int zero = format.has_minimum ? 0 : 1 << (format.bits - 1);
  const uint32_t fifth_bits = format.bits == 5 ? block[format.codes_at - 4 + start / 8] : 0;
  uint8_t* codes = block + format.codes_at + (format.bits == 8 ? start : start % 16);
  PUNA_UNROLL
  for (int i = 0; i < 8; ++i) {
    const uint32_t byte = half_word(codes + i / 2 * 2) >> i % 2 * 8;
    const uint32_t code = format.bits == 8
                              ? (byte & 255) ^ 128
                              : (byte >> start / 16 * 4 & 15) | (fifth_bits >> i & 1) << 4;
    run[i] = fmaf(scale, float(int(code) - zero), offset);
  }
  return pack_run(run);
}

}  // namespace puna::cuda
