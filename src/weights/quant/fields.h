#pragma once

#include "base/numbers.h"
#include "weights/quant/format.h"

// Fields that several formats lay out alike.
namespace puna {

inline constexpr size_t kGridRuns = 32;  // runs of eight weights in a block of IQ1 to IQ3

// Unpacks codes of `kBits` bits. The lowest bits of the bytes hold the first `kBytes` codes, the
// next bits hold the next `kBytes`, and so on.
template <int kBits, int kBytes>
void split_bytes(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int shift = 0; shift < 8; shift += kBits) {
    for (int i = 0; i < kBytes; ++i) *codes++ = bytes[i] >> shift & ((1 << kBits) - 1);
  }
}

// As split_bytes, but it adds the bits to existing codes, from `kFirstBit` up.
template <int kBits, int kBytes, int kFirstBit>
void add_high_bits(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int shift = 0; shift < 8; shift += kBits) {
    for (int i = 0; i < kBytes; ++i)
      *codes++ |= (bytes[i] >> shift & ((1 << kBits) - 1)) << kFirstBit;
  }
}

// Moves bit n to the bottom of byte n.
inline uint64_t spread_bits(uint8_t bits) {
  const uint64_t in_place = bits * uint64_t{0x0101010101010101} & 0x8040201008040201;
  return (in_place + 0x7F7F7F7F7F7F7F7F) >> 7 & 0x0101010101010101;
}
// The inverse of spread_bits.
inline uint8_t gather_bits(uint64_t bytes) {
  return uint8_t((bytes & 0x0101010101010101) * 0x0102040810204080 >> 56);
}

using Unpack = decltype(Format::unpack);
constexpr Format integer_format(std::string_view name, int id, int block_bytes,
                                const Coding& coding, Unpack unpack) {
  return {name, id, coding.block, block_bytes, coding, unpack};
}

}  // namespace puna
