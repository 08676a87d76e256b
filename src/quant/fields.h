#pragma once

#include "base/numbers.h"
#include "quant/format.h"

// Fields that several formats lay out alike.
namespace puna {

// The low nibbles hold the first `kBytes` codes, and the high nibbles the next.
template <int kBytes>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int i = 0; i < kBytes; ++i) codes[i] = bytes[i] & 15;
  for (int i = 0; i < kBytes; ++i) codes[kBytes + i] = bytes[i] >> 4;
}

// The scale and the minimum, then eight six-bit multiples of each in 12 bytes. The first four of
// each kind have a byte; the others have a nibble, and the two top bits of those bytes.
inline void unpack_k_scales(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  block.minimum = load_unaligned<Half>(bytes + 2);
  const auto nibbles = load_unaligned<uint32_t>(bytes + 12);
  const auto eight_multiples = [](uint32_t first, uint32_t low) {
    return uint64_t(first & 0x3F3F3F3F) | uint64_t((low & 0x0F0F0F0F) | (first >> 2 & 0x30303030))
                                              << 32;
  };
  const uint64_t scales = eight_multiples(load_unaligned<uint32_t>(bytes + 4), nibbles);
  const uint64_t minimums = eight_multiples(load_unaligned<uint32_t>(bytes + 8), nibbles >> 4);
  std::memcpy(block.scale_multiples.data(), &scales, sizeof scales);
  std::memcpy(block.minimum_multiples.data(), &minimums, sizeof minimums);
}

}  // namespace puna
