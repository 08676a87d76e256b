#include "base/numbers.h"
#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// Two runs of 64 bytes of nibbles, two runs of 32 bytes of top bit pairs, 16 signed multiples, and
// the scale.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t run = 0; run < 2; ++run) {
    uint8_t* codes = &block.codes[128 * run];
    const uint8_t* pairs = bytes + 128 + 32 * run;
    split_nibbles<64>(bytes + 64 * run, codes);
    for (int i = 0; i < 32; ++i) {
      codes[i] |= pairs[i] << 4 & 0x30;
      codes[i + 32] |= pairs[i] << 2 & 0x30;
      codes[i + 64] |= pairs[i] & 0x30;
      codes[i + 96] |= pairs[i] >> 2 & 0x30;
    }
  }
  std::memcpy(block.scale_multiples.data(), bytes + 192, 16);
  block.scale = load_unaligned<Half>(bytes + 208);
}

}  // namespace

const Format kQ6_K = {
    .name = "Q6_K",
    .id = 14,
    .block_weights = 256,
    .block_bytes = 210,
    .coding = {.block = 256, .group = 16, .bits = 6, .zero = 32},
    .unpack = unpack,
};

}  // namespace puna
