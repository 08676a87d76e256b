#include "quant/fields.h"
#include "quant/format.h"

namespace puna {
namespace {

// A power of two, then 16 bytes of nibbles.
void unpack(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = Half(bytes[0]);
  split_nibbles<16>(bytes + 1, block.codes.data());
}

}  // namespace

const Format kMXFP4 = {
    .name = "MXFP4",
    .id = 39,
    .block_weights = 32,
    .block_bytes = 17,
    .coding = kFp4Coding,
    .unpack = unpack,
};

}  // namespace puna
