// The K formats: 256 weights, in groups that have whole multiples of the block's scale. The comment
// on each unpack function lists the block's fields in order.
#include "weights/quant/fields.h"

namespace puna {
namespace {

// A byte for each group, with a nibble for each of its multiples; two runs of 32 bytes of bit
// pairs; the scale and the minimum.
void unpack_q2_k(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (int i = 0; i < 16; ++i) {
    block.scale_multiples[i] = int8_t(bytes[i] & 15);
    block.minimum_multiples[i] = int8_t(bytes[i] >> 4);
  }
  for (size_t run = 0; run < 2; ++run) {
    split_bytes<2, 32>(bytes + 16 + 32 * run, &block.codes[128 * run]);
  }
  block.scale = load_unaligned<Half>(bytes + 80);
  block.minimum = load_unaligned<Half>(bytes + 82);
}

// 32 bytes of third bits; two runs of 32 bytes of bit pairs; the multiples plus 32, as 8 bytes of
// nibbles and 4 of top pairs; the scale.
void unpack_q3_k(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t run = 0; run < 2; ++run) {
    split_bytes<2, 32>(bytes + 32 + 32 * run, &block.codes[128 * run]);
  }
  add_high_bits<1, 32, 2>(bytes, block.codes.data());
  uint8_t multiples[16];
  split_bytes<4, 8>(bytes + 96, multiples);
  add_high_bits<2, 4, 4>(bytes + 104, multiples);
  for (int i = 0; i < 16; ++i) block.scale_multiples[i] = int8_t(multiples[i] - 32);
  block.scale = load_unaligned<Half>(bytes + 108);
}

// The scale and the minimum, then eight six-bit multiples of each in 12 bytes. The first four of
// each kind have a byte; the others have a nibble, and the two top bits of those bytes.
void unpack_six_bit_multiples(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  block.minimum = load_unaligned<Half>(bytes + 2);
  const auto nibbles = load_unaligned<uint32_t>(bytes + 12);
  const auto eight_multiples = [](uint32_t first, uint32_t low) {
    const uint64_t last = (low & 0x0F0F0F0F) | (first >> 2 & 0x30303030);
    return (first & 0x3F3F3F3F) | last << 32;
  };
  store_unaligned(block.scale_multiples.data(),
                  eight_multiples(load_unaligned<uint32_t>(bytes + 4), nibbles));
  store_unaligned(block.minimum_multiples.data(),
                  eight_multiples(load_unaligned<uint32_t>(bytes + 8), nibbles >> 4));
}

// 16 bytes of scales and minimums, 32 of fifth bits in Q5_K, then four runs of 32 bytes of nibbles.
template <int kBits>
void unpack_q4_k_or_q5_k(const uint8_t* __restrict bytes, Block& __restrict block) {
  unpack_six_bit_multiples(bytes, block);
  for (size_t run = 0; run < 4; ++run) {
    split_bytes<4, 32>(bytes + (kBits == 5 ? 48 : 16) + 32 * run, &block.codes[64 * run]);
  }
  if (kBits == 5) add_high_bits<1, 32, 4>(bytes + 16, block.codes.data());
}

// Two runs of 64 bytes of nibbles, two runs of 32 bytes of top bit pairs, 16 signed multiples, and
// the scale.
void unpack_q6_k(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t run = 0; run < 2; ++run) {
    split_bytes<4, 64>(bytes + 64 * run, &block.codes[128 * run]);
    add_high_bits<2, 32, 4>(bytes + 128 + 32 * run, &block.codes[128 * run]);
  }
  std::memcpy(block.scale_multiples.data(), bytes + 192, 16);
  block.scale = load_unaligned<Half>(bytes + 208);
}

}  // namespace

const Format kQ2_K = integer_format("Q2_K", 10, 84, coding::kQ2_K, unpack_q2_k);
const Format kQ3_K = integer_format("Q3_K", 11, 110, coding::kQ3_K, unpack_q3_k);
const Format kQ4_K = integer_format("Q4_K", 12, 144, coding::kQ4_K, unpack_q4_k_or_q5_k<4>);
const Format kQ5_K = integer_format("Q5_K", 13, 176, coding::kQ5_K, unpack_q4_k_or_q5_k<5>);
const Format kQ6_K = integer_format("Q6_K", 14, 210, coding::kQ6_K, unpack_q6_k);

}  // namespace puna
