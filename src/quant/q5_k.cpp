#include "base/numbers.h"
#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// As Q4_K, with 32 bytes of fifth bits before the nibbles: bit n of each belongs to group n.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  unpack_k_scales(bytes, block);
  for (size_t run = 0; run < 4; ++run) {
    split_nibbles<32>(bytes + 48 + 32 * run, &block.codes[64 * run]);
  }
#pragma GCC unroll 8
  for (int group = 0; group < 8; ++group) {
    for (int i = 0; i < 32; ++i) {
      block.codes[32 * group + i] |= (bytes[16 + i] & 1 << group) != 0 ? 16 : 0;
    }
  }
}

}  // namespace

const Format kQ5_K = {
    .name = "Q5_K",
    .id = 13,
    .block_weights = 256,
    .block_bytes = 176,
    .coding = {.block = 256, .group = 32, .bits = 5, .has_minimum = true},
    .unpack = unpack,
};

}  // namespace puna
