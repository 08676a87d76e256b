#include "base/numbers.h"
#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// 16 bytes of scales and minimums, then four runs of 32 bytes of nibbles.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  unpack_k_scales(bytes, block);
  for (size_t run = 0; run < 4; ++run) {
    split_nibbles<32>(bytes + 16 + 32 * run, &block.codes[64 * run]);
  }
}

}  // namespace

const Format kQ4_K = {
    .name = "Q4_K",
    .id = 12,
    .block_weights = 256,
    .block_bytes = 144,
    .coding = {.block = 256, .group = 32, .bits = 4, .has_minimum = true},
    .unpack = unpack,
};

}  // namespace puna
