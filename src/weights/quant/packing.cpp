#include "weights/quant/packing.h"

#include "weights/quant/fields.h"
#include "weights/quant/small_blocks.h"

namespace puna {
namespace {

// The inverse of split_bytes, and of add_high_bits.
template <int kBits, int kBytes, int kFirstBit = 0>
void join_bytes(const uint8_t* __restrict codes, uint8_t* __restrict bytes) {
  for (int shift = 0; shift < 8; shift += kBits) {
    for (int i = 0; i < kBytes; ++i)
      bytes[i] |= (*codes++ >> kFirstBit & ((1 << kBits) - 1)) << shift;
  }
}

template <class T>
void add_bits(uint8_t* bytes, uint32_t bits) {
  store_unaligned(bytes, T(load_unaligned<T>(bytes) | bits));
}

uint8_t bit_of_run(const Block& block, size_t run, int bit) {
  return gather_bits(load_unaligned<uint64_t>(&block.codes[8 * run]) >> bit);
}

template <Coding kCoding>
void pack_small(const Block& block, uint8_t* bytes) {
  using Layout = SmallBlock<kCoding>;
  store_unaligned(bytes, block.scale);
  if (kCoding.has_minimum)
    store_unaligned(bytes + Layout::kOffsetAt, uint16_t(uint16_t(block.minimum) ^ 0x8000));
  for (int i = 0; kCoding.bits == 8 && i < 32; ++i)
    bytes[Layout::kCodesAt + i] = block.codes[i] ^ 0x80;
  if (kCoding.bits < 8) join_bytes<4, 16>(block.codes.data(), bytes + Layout::kCodesAt);
  for (size_t i = 0; kCoding.bits == 5 && i < 4; ++i)
    bytes[Layout::kFifthBitsAt + i] = bit_of_run(block, i, 4);
}

void pack_q2_k(const Block& block, uint8_t* bytes) {
  for (int i = 0; i < 16; ++i)
    bytes[i] = block.scale_multiples[i] | block.minimum_multiples[i] << 4;
  for (size_t run = 0; run < 2; ++run)
    join_bytes<2, 32>(&block.codes[128 * run], bytes + 16 + 32 * run);
  store_unaligned(bytes + 80, block.scale);
  store_unaligned(bytes + 82, block.minimum);
}

void pack_q3_k(const Block& block, uint8_t* bytes) {
  for (size_t run = 0; run < 2; ++run)
    join_bytes<2, 32>(&block.codes[128 * run], bytes + 32 + 32 * run);
  join_bytes<1, 32, 2>(block.codes.data(), bytes);
  uint8_t multiples[16];
  for (int i = 0; i < 16; ++i) multiples[i] = block.scale_multiples[i] + 32;
  join_bytes<4, 8>(multiples, bytes + 96);
  join_bytes<2, 4, 4>(multiples, bytes + 104);
  store_unaligned(bytes + 108, block.scale);
}

template <int kBits>
void pack_q4_k_or_q5_k(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  store_unaligned(bytes + 2, block.minimum);
  for (int i = 0; i < 4; ++i) {
    bytes[4 + i] = block.scale_multiples[i] | block.scale_multiples[4 + i] >> 4 << 6;
    bytes[8 + i] = block.minimum_multiples[i] | block.minimum_multiples[4 + i] >> 4 << 6;
    bytes[12 + i] = (block.scale_multiples[4 + i] & 15) | (block.minimum_multiples[4 + i] & 15)
                                                              << 4;
  }
  for (size_t run = 0; run < 4; ++run) {
    join_bytes<4, 32>(&block.codes[64 * run], bytes + (kBits == 5 ? 48 : 16) + 32 * run);
  }
  if (kBits == 5) join_bytes<1, 32, 4>(block.codes.data(), bytes + 16);
}

void pack_q6_k(const Block& block, uint8_t* bytes) {
  for (size_t run = 0; run < 2; ++run) {
    join_bytes<4, 64>(&block.codes[128 * run], bytes + 64 * run);
    join_bytes<2, 32, 4>(&block.codes[128 * run], bytes + 128 + 32 * run);
  }
  std::memcpy(bytes + 192, block.scale_multiples.data(), 16);
  store_unaligned(bytes + 208, block.scale);
}

void pack_mxfp4(const Block& block, uint8_t* bytes) {
  bytes[0] = uint8_t(block.scale);
  join_bytes<4, 16>(block.codes.data(), bytes + 1);
}

void pack_iq4_xs(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t group = 0; group < 8; ++group) {
    const uint32_t stored = block.scale_multiples[group] + 32;
    add_bits<uint16_t>(bytes + 2, stored >> 4 << 2 * group);
    add_bits<uint32_t>(bytes + 4, (stored & 15) << 4 * group);
    join_bytes<4, 16>(&block.codes[32 * group], bytes + 8 + 16 * group);
  }
}

uint32_t stored_multiple(const Block& block, size_t group) {
  return block.scale_multiples[group] / 2;
}
uint32_t seven_signs(const Block& block, size_t run) { return bit_of_run(block, run, 3) & 127; }

void pack_nibble_multiples(const Block& block, size_t count, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i / 2] |= stored_multiple(block, i) << i % 2 * 4;
}

void pack_iq1_s(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t run = 0; run < kGridRuns; ++run) {
    const uint32_t index = block.indices[run];
    bytes[2 + run] = uint8_t(index);
    add_bits<uint16_t>(bytes + 34 + run / 4 * 2, (index >> 8 & 7) << run % 4 * 3 |
                                                     stored_multiple(block, run / 4) << 12 |
                                                     index >> 11 << 15);
  }
}

void pack_iq1_m(const Block& block, uint8_t* bytes) {
  for (size_t run = 0; run < kGridRuns; ++run) {
    bytes[run] = uint8_t(block.indices[run]);
    bytes[32 + run / 2] |= block.indices[run] >> 8 << run % 2 * 4;
  }
  for (size_t group = 0; group < 16; ++group) {
    const uint32_t of_scale = uint32_t(block.scale) >> group / 4 * 4 & 15;
    add_bits<uint16_t>(bytes + 48 + group / 4 * 2,
                       stored_multiple(block, group) << group % 4 * 3 | of_scale << 12);
  }
}

void pack_xxs_group(const Block& block, size_t group, uint8_t* bytes) {
  add_bits<uint32_t>(bytes, stored_multiple(block, group) << 28);
  for (size_t i = 0; i < 4; ++i)
    add_bits<uint32_t>(bytes, seven_signs(block, 4 * group + i) << 7 * i);
}

void pack_iq2_xxs(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t group = 0; group < 8; ++group) {
    std::copy_n(&block.indices[4 * group], 4, bytes + 2 + 8 * group);
    pack_xxs_group(block, group, bytes + 6 + 8 * group);
  }
}

void pack_iq3_xxs(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  std::copy_n(block.indices.begin(), 2 * kGridRuns, bytes + 2);
  for (size_t group = 0; group < 8; ++group) pack_xxs_group(block, group, bytes + 66 + 4 * group);
}

void pack_iq2_xs(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t run = 0; run < kGridRuns; ++run) {
    add_bits<uint16_t>(bytes + 2 + 2 * run, block.indices[run] | seven_signs(block, run) << 9);
  }
  pack_nibble_multiples(block, 16, bytes + 66);
}

void pack_iq2_s(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t run = 0; run < kGridRuns; ++run) {
    bytes[2 + run] = uint8_t(block.indices[run]);
    bytes[34 + run] = bit_of_run(block, run, 3);
    bytes[66 + run / 4] |= block.indices[run] >> 8 << run % 4 * 2;
  }
  pack_nibble_multiples(block, 16, bytes + 74);
}

void pack_iq3_s(const Block& block, uint8_t* bytes) {
  store_unaligned(bytes, block.scale);
  for (size_t i = 0; i < 2 * kGridRuns; ++i) {
    bytes[2 + i] = uint8_t(block.indices[i]);
    bytes[66 + i / 8] |= block.indices[i] >> 8 << i % 8;
  }
  for (size_t run = 0; run < kGridRuns; ++run) bytes[74 + run] = bit_of_run(block, run, 3);
  pack_nibble_multiples(block, 8, bytes + 106);
}

constexpr std::pair<const Format*, Pack> kPackers[] = {{&kQ4_0, pack_small<coding::kQ4_0>},
                                                       {&kQ4_1, pack_small<coding::kQ4_1>},
                                                       {&kQ5_0, pack_small<coding::kQ5_0>},
                                                       {&kQ5_1, pack_small<coding::kQ5_1>},
                                                       {&kQ8_0, pack_small<coding::kQ8_0>},
                                                       {&kIQ4_NL, pack_small<coding::kQ4_0>},
                                                       {&kQ2_K, pack_q2_k},
                                                       {&kQ3_K, pack_q3_k},
                                                       {&kQ4_K, pack_q4_k_or_q5_k<4>},
                                                       {&kQ5_K, pack_q4_k_or_q5_k<5>},
                                                       {&kQ6_K, pack_q6_k},
                                                       {&kMXFP4, pack_mxfp4},
                                                       {&kIQ4_XS, pack_iq4_xs},
                                                       {&kIQ1_S, pack_iq1_s},
                                                       {&kIQ1_M, pack_iq1_m},
                                                       {&kIQ2_XXS, pack_iq2_xxs},
                                                       {&kIQ2_XS, pack_iq2_xs},
                                                       {&kIQ2_S, pack_iq2_s},
                                                       {&kIQ3_XXS, pack_iq3_xxs},
                                                       {&kIQ3_S, pack_iq3_s}};

}  // namespace

Pack packer_of(const Format& format) {
  for (const auto& [known, pack] : kPackers) {
    if (known == &format) return pack;
  }
  return nullptr;
}

}  // namespace puna
