#include "base/numbers.h"
#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// A scale, then 16 bytes of nibbles.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  split_nibbles<16>(bytes + 2, block.codes.data());
}

}  // namespace

const Format kQ4_0 = {
    .name = "Q4_0",
    .id = 2,
    .block_weights = 32,
    .block_bytes = 18,
    .coding = {.block = 32, .group = 32, .bits = 4, .zero = 8},
    .unpack = unpack,
};

}  // namespace puna
