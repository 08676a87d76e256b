// The formats in which a nibble stands for an entry of a table.
#include "weights/quant/fields.h"

namespace puna {
namespace {

// A power of two, then 16 bytes of nibbles.
void unpack_mxfp4(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = Half(bytes[0]);
  split_bytes<4, 16>(bytes + 1, block.codes.data());
}

// A small float for each of four groups, of which a NaN counts as zero; then 8 bytes of nibbles for
// each.
void unpack_nvfp4(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t group = 0; group < 4; ++group) {
    block.scale_multiples[group] = int8_t(bytes[group] == 0x7F ? 0 : bytes[group] & 0x7F);
    split_bytes<4, 8>(bytes + 4 + 8 * group, &block.codes[16 * group]);
  }
}

// A scale, then 16 bytes of nibbles.
void unpack_iq4_nl(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  split_bytes<4, 16>(bytes + 2, block.codes.data());
}

// A scale; the multiples plus 32, as top pairs in order and nibbles in order; then 16 bytes of
// nibbles for each group.
void unpack_iq4_xs(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  const auto pairs = load_unaligned<uint16_t>(bytes + 2);
  const auto nibbles = load_unaligned<uint32_t>(bytes + 4);
  for (size_t group = 0; group < 8; ++group) {
    block.scale_multiples[group] =
        int8_t(((nibbles >> 4 * group & 15) | (pairs >> 2 * group & 3) << 4) - 32);
    split_bytes<4, 16>(bytes + 8 + 16 * group, &block.codes[32 * group]);
  }
}

}  // namespace

const Format kMXFP4 = integer_format("MXFP4", 39, 17, coding::kMXFP4, unpack_mxfp4);
const Format kNVFP4 = integer_format("NVFP4", 40, 36, coding::kNVFP4, unpack_nvfp4);
const Format kIQ4_NL = integer_format("IQ4_NL", 20, 18, coding::kIQ4_NL, unpack_iq4_nl);
const Format kIQ4_XS = integer_format("IQ4_XS", 23, 136, coding::kIQ4_XS, unpack_iq4_xs);

}  // namespace puna
