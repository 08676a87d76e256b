#include "base/numbers.h"
#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// A scale, the 32 fifth bits in order, then 16 bytes of nibbles.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  split_nibbles<16>(bytes + 6, block.codes.data());
  const auto fifth_bits = load_unaligned<uint32_t>(bytes + 2);
  for (int i = 0; i < 32; i += 4) {
    // The product puts bit n of the nibble at the bottom of byte n.
    const uint32_t spread = (fifth_bits >> i & 15) * 0x00204081 & 0x01010101;
    const uint32_t codes = load_unaligned<uint32_t>(&block.codes[i]) | spread << 4;
    std::memcpy(&block.codes[i], &codes, sizeof codes);
  }
}

}  // namespace

const Format kQ5_0 = {
    .name = "Q5_0",
    .id = 6,
    .block_weights = 32,
    .block_bytes = 22,
    .coding = {.block = 32, .group = 32, .bits = 5, .zero = 16},
    .unpack = unpack,
};

}  // namespace puna
