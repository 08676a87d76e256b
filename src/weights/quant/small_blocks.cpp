#include "weights/quant/small_blocks.h"

#include <cmath>

#include "weights/quant/fields.h"

namespace puna {
namespace {

template <Coding kCoding>
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  using Layout = SmallBlock<kCoding>;
  block.scale = load_unaligned<Half>(bytes);
  if (kCoding.has_minimum) {
    block.minimum = Half(load_unaligned<uint16_t>(bytes + Layout::kOffsetAt) ^ 0x8000);
  }
  if (kCoding.bits == 8) {
    for (int i = 0; i < 32; ++i) block.codes[i] = bytes[Layout::kCodesAt + i] ^ 0x80;
  } else {
    split_bytes<4, 16>(bytes + Layout::kCodesAt, block.codes.data());
  }
  if (kCoding.bits != 5) return;
  for (size_t i = 0; i < 4; ++i) {
    const uint64_t fifth_bits = spread_bits(bytes[Layout::kFifthBitsAt + i]) << 4;
    uint8_t* codes = &block.codes[8 * i];
    store_unaligned(codes, load_unaligned<uint64_t>(codes) | fifth_bits);
  }
}

// Rounds as llama.cpp's reference does. A value that is not finite makes the scale a NaN.
template <Coding kCoding>
void encode_block(const float* x, uint8_t* out) {
  using Layout = SmallBlock<kCoding>;
  constexpr int kHighest = (1 << kCoding.bits) - 1;
  float lowest = x[0];
  float highest = x[0];
  float furthest = 0;
  bool is_finite = true;
  for (int i = 0; i < 32; ++i) {
    lowest = std::min(lowest, x[i]);
    highest = std::max(highest, x[i]);
    furthest = std::abs(x[i]) > std::abs(furthest) ? x[i] : furthest;
    is_finite &= std::isfinite(x[i]);
  }
  const float scale = !is_finite            ? NAN
                      : kCoding.has_minimum ? (highest - lowest) / kHighest
                      : kCoding.bits == 8   ? std::abs(furthest) / 127
                                            : furthest / float(-kCoding.zero);
  const float inverse = 1 / scale;
  std::array<uint8_t, 32> codes{};
  if (std::isfinite(scale) && std::isfinite(inverse)) {
    for (int i = 0; i < 32; ++i) {
      const float exact = (kCoding.has_minimum ? x[i] - lowest : x[i]) * inverse;
      // With the float just under a half, truncating rounds a tie away from zero.
      codes[i] =
          uint8_t(kCoding.bits == 8 ? int(exact + std::copysign(0x1.FFFFFEp-2F, exact))
                                    : std::min(kHighest, int(exact + (kCoding.zero + 0.5F))));
    }
  } else if (kCoding.bits < 8) {
    codes.fill(kCoding.zero);
  }

  store_unaligned(out, to_half(scale));
  if (kCoding.has_minimum) store_unaligned(out + Layout::kOffsetAt, to_half(lowest));
  if (kCoding.bits == 8) return store_unaligned(out + Layout::kCodesAt, codes);
  for (int i = 0; i < 16; ++i) out[Layout::kCodesAt + i] = (codes[i] & 15) | codes[i + 16] << 4;
  if (kCoding.bits != 5) return;
  for (size_t i = 0; i < 4; ++i) {
    out[Layout::kFifthBitsAt + i] = gather_bits(load_unaligned<uint64_t>(&codes[8 * i]) >> 4);
  }
}

template <Coding kCoding>
void encode(std::span<const float> values, uint8_t* out) {
  for (size_t at = 0; at < values.size(); at += 32, out += SmallBlock<kCoding>::kBytes) {
    encode_block<kCoding>(&values[at], out);
  }
}

template <Coding kCoding>
constexpr Format small_format(std::string_view name, int id) {
  return {name,           id, 32, SmallBlock<kCoding>::kBytes, kCoding, unpack<kCoding>, nullptr,
          encode<kCoding>};
}

}  // namespace

const Format kQ4_0 = small_format<coding::kQ4_0>("Q4_0", 2);
const Format kQ4_1 = small_format<coding::kQ4_1>("Q4_1", 3);
const Format kQ5_0 = small_format<coding::kQ5_0>("Q5_0", 6);
const Format kQ5_1 = small_format<coding::kQ5_1>("Q5_1", 7);
const Format kQ8_0 = small_format<coding::kQ8_0>("Q8_0", 8);

}  // namespace puna
