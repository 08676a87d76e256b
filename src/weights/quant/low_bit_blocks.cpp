// The formats of models that were trained with two to four levels.
#include "weights/quant/fields.h"

namespace puna {
namespace {

// A scale, then the bits in order.
void unpack_q1_0(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t i = 0; i < 16; ++i) store_unaligned(&block.codes[8 * i], spread_bits(bytes[2 + i]));
}

// A scale, then the bit pairs in order.
void unpack_q2_0(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t i = 0; i < 16; ++i) split_bytes<2, 1>(bytes + 2 + i, &block.codes[4 * i]);
}

// Each byte, divided by 256, is a fraction in base 3. The first digits of the bytes hold the first
// `kBytes` codes, the second digits the next, and so on.
template <int kBytes, int kDigits>
void split_digits(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int digit = 0, power = 1; digit < kDigits; ++digit, power *= 3) {
    for (int i = 0; i < kBytes; ++i) *codes++ = uint8_t(bytes[i] * power) * 3 >> 8;
  }
}

void unpack_tq1_0(const uint8_t* __restrict bytes, Block& __restrict block) {
  split_digits<32, 5>(bytes, block.codes.data());
  split_digits<16, 5>(bytes + 32, &block.codes[160]);
  split_digits<4, 4>(bytes + 48, &block.codes[240]);
  block.scale = load_unaligned<Half>(bytes + 52);
}

// Two runs of 32 bytes of bit pairs, then the scale.
void unpack_tq2_0(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t run = 0; run < 2; ++run) {
    split_bytes<2, 32>(bytes + 32 * run, &block.codes[128 * run]);
  }
  block.scale = load_unaligned<Half>(bytes + 64);
}

}  // namespace

const Format kQ1_0 = integer_format("Q1_0", 41, 18, coding::kQ1_0, unpack_q1_0);
const Format kQ2_0 = integer_format("Q2_0", 42, 18, coding::kQ2_0, unpack_q2_0);
const Format kTQ1_0 = integer_format("TQ1_0", 34, 54, coding::kTQ1_0, unpack_tq1_0);
const Format kTQ2_0 = integer_format("TQ2_0", 35, 66, coding::kTQ2_0, unpack_tq2_0);

}  // namespace puna
