#include "base/numbers.h"
#include "quant/format.h"

namespace puna {
namespace {

// A scale, then 32 signed bytes.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (int i = 0; i < 32; ++i) block.codes[i] = bytes[2 + i] ^ 0x80;
}

}  // namespace

const Format kQ8_0 = {
    .name = "Q8_0",
    .id = 8,
    .block_weights = 32,
    .block_bytes = 34,
    .coding = {.block = 32, .group = 32, .bits = 8, .zero = 128},
    .unpack = unpack,
};

}  // namespace puna
