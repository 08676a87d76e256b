// The IQ1 to IQ3 formats: 256 weights, as runs of eight that come from a grid. The comment on each
// unpack function lists the block's fields in order.
#include "weights/quant/fields.h"

namespace puna {
namespace {

// Makes a run's codes from its indices.
void look_up(const Grid& grid, Block& block, size_t run, uint8_t signs) {
  const auto entry = [&](size_t at) -> uint64_t { return grid.entries[block.indices[at]]; };
  const uint64_t both = grid.span == 8 ? entry(run) | entry(run) >> 4 << 32
                                       : entry(2 * run) | entry(2 * run + 1) << 32;
  store_unaligned(&block.codes[8 * run], (both & 0x0F0F0F0F0F0F0F0F) | spread_bits(signs) << 3);
}

// Adds the eighth sign, a parity bit: the number of minus signs is even.
uint8_t from_seven_signs(uint32_t bits) {
  return uint8_t((bits & 127) | __builtin_parity(bits & 127) << 7);
}

int8_t odd(uint32_t stored) { return int8_t(2 * stored + 1); }

void unpack_nibble_multiples(const uint8_t* bytes, int count, Block& block) {
  for (int i = 0; i < count; ++i) block.scale_multiples[i] = odd(bytes[i / 2] >> i % 2 * 4 & 15);
}

// A scale; the indices' low bytes; and for each group, four times three more bits, a multiple of
// three bits and the offset's sign.
void unpack_iq1_s(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t run = 0; run < kGridRuns; ++run) {
    const auto word = load_unaligned<uint16_t>(bytes + 34 + run / 4 * 2);
    block.scale_multiples[run / 4] = odd(word >> 12 & 7);
    block.indices[run] = bytes[2 + run] | (word >> run % 4 * 3 & 7) << 8 | word >> 15 << 11;
    look_up(grid::kIq1, block, run, 0);
  }
}

// The indices' low bytes; their high nibbles; and four words, each with four multiples of three
// bits and a nibble of the scale.
void unpack_iq1_m(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (size_t run = 0; run < kGridRuns; ++run) {
    block.indices[run] = bytes[run] | (bytes[32 + run / 2] >> run % 2 * 4 & 15) << 8;
    look_up(grid::kIq1, block, run, 0);
  }
  uint32_t scale = 0;
  for (size_t i = 0; i < 4; ++i) {
    const auto word = load_unaligned<uint16_t>(bytes + 48 + 2 * i);
    scale |= word >> 12 << 4 * i;
    for (size_t j = 0; j < 4; ++j) block.scale_multiples[4 * i + j] = odd(word >> 3 * j & 7);
  }
  block.scale = Half(scale);
}

// A group's sign word: seven signs for each of four runs, and the group's multiple.
void unpack_xxs_group(const Grid& grid, const uint8_t* bytes, size_t group, Block& block) {
  const auto word = load_unaligned<uint32_t>(bytes);
  block.scale_multiples[group] = odd(word >> 28);
  for (size_t i = 0; i < 4; ++i)
    look_up(grid, block, 4 * group + i, from_seven_signs(word >> 7 * i));
}

// A scale; and for each group, four indices and a sign word.
void unpack_iq2_xxs(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t group = 0; group < 8; ++group) {
    std::copy_n(bytes + 2 + 8 * group, 4, &block.indices[4 * group]);
    unpack_xxs_group(grid::kIq2Xxs, bytes + 6 + 8 * group, group, block);
  }
}

// A scale, the indices, and a sign word for each group.
void unpack_iq3_xxs(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  std::copy_n(bytes + 2, 2 * kGridRuns, block.indices.begin());
  for (size_t group = 0; group < 8; ++group) {
    unpack_xxs_group(grid::kIq3Xxs, bytes + 66 + 4 * group, group, block);
  }
}

// A scale; for each run, an index of nine bits and seven signs; the multiples.
void unpack_iq2_xs(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t run = 0; run < kGridRuns; ++run) {
    const auto word = load_unaligned<uint16_t>(bytes + 2 + 2 * run);
    block.indices[run] = word & 511;
    look_up(grid::kIq2Xs, block, run, from_seven_signs(word >> 9));
  }
  unpack_nibble_multiples(bytes + 66, 16, block);
}

// A scale, the indices' low bytes, the signs, the indices' top pairs, and the multiples.
void unpack_iq2_s(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t run = 0; run < kGridRuns; ++run) {
    block.indices[run] = bytes[2 + run] | (bytes[66 + run / 4] >> run % 4 * 2 & 3) << 8;
    look_up(grid::kIq2S, block, run, bytes[34 + run]);
  }
  unpack_nibble_multiples(bytes + 74, 16, block);
}

// A scale, the indices' low bytes, their top bits, the signs, and the multiples.
void unpack_iq3_s(const uint8_t* __restrict bytes, Block& __restrict block) {
  block.scale = load_unaligned<Half>(bytes);
  for (size_t run = 0; run < kGridRuns; ++run) {
    for (const size_t i : {2 * run, 2 * run + 1}) {
      block.indices[i] = bytes[2 + i] | (bytes[66 + i / 8] >> i % 8 & 1) << 8;
    }
    look_up(grid::kIq3S, block, run, bytes[74 + run]);
  }
  unpack_nibble_multiples(bytes + 106, 8, block);
}

}  // namespace

const Format kIQ1_S = integer_format("IQ1_S", 19, 50, coding::kIQ1_S, unpack_iq1_s);
const Format kIQ1_M = integer_format("IQ1_M", 29, 56, coding::kIQ1_M, unpack_iq1_m);
const Format kIQ2_XXS = integer_format("IQ2_XXS", 16, 66, coding::kIQ2_XXS, unpack_iq2_xxs);
const Format kIQ2_XS = integer_format("IQ2_XS", 17, 74, coding::kIQ2_XS, unpack_iq2_xs);
const Format kIQ2_S = integer_format("IQ2_S", 22, 82, coding::kIQ2_S, unpack_iq2_s);
const Format kIQ3_XXS = integer_format("IQ3_XXS", 18, 98, coding::kIQ3_XXS, unpack_iq3_xxs);
const Format kIQ3_S = integer_format("IQ3_S", 21, 110, coding::kIQ3_S, unpack_iq3_s);

}  // namespace puna
