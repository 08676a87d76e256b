#include "weights/quant/old_blocks.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace puna {
namespace {

constexpr OldBlock kPaired[] = {
    {2, "Q4_0", 32, 20, true, true, &kQ4_0},  {3, "Q4_1", 32, 24, true, true, &kQ4_1},
    {4, "Q4_2", 16, 10, false, true, &kF16},  {5, "Q4_3", 16, 12, false, true, &kF16},
    {6, "Q5_0", 32, 22, false, true, &kQ5_0}, {7, "Q5_1", 32, 24, false, true, &kQ5_1},
    {8, "Q8_0", 32, 36, true, false, &kQ8_0},
};

constexpr OldBlock kWithFloatScales[] = {
    {2, "Q4_0", 32, 20, true, false, &kQ4_0},
    {3, "Q4_1", 32, 24, true, false, &kQ4_1},
    {8, "Q8_0", 32, 36, true, false, &kQ8_0},
};

// The number of F32 scales in a block. Each makes it two bytes longer than GGUF's.
int float_count(const OldBlock& block) {
  return block.has_float_scales ? (block.bytes - block.format->block_bytes) / 2 : 0;
}

int paired_code(const uint8_t* codes, int i) { return codes[i / 2] >> (i % 2 * 4) & 15; }

void convert_block(const OldBlock& block, const uint8_t* in, uint8_t* out) {
  const uint8_t* end = in + block.bytes;
  for (int i = float_count(block); i > 0; --i, in += sizeof(float), out += sizeof(Half)) {
    store_unaligned(out, to_half(load_unaligned<float>(in)));
  }
  if (!block.has_paired_nibbles) {
    std::copy(in, end, out);
    return;
  }
  const uint8_t* codes = end - 16;
  out = std::copy(in, codes, out);  // the fifth bits were always in the order of the weights
  for (int i = 0; i < 16; ++i) out[i] = paired_code(codes, i) | paired_code(codes, i + 16) << 4;
}

void decode_block(const OldBlock& block, const uint8_t* in, uint8_t* out) {
  const uint8_t* codes = in + block.bytes - block.weights / 2;
  const float scale = widen(load_unaligned<Half>(in));
  const bool has_offset = codes > in + sizeof(Half);
  const float offset = has_offset ? widen(load_unaligned<Half>(in + sizeof(Half))) : -8 * scale;
  for (int i = 0; i < block.weights; ++i) {
    store_unaligned(out + i * sizeof(Half), to_half(float(paired_code(codes, i)) * scale + offset));
  }
}

}  // namespace

bool OldBlock::has_sound_scales(std::span<const uint8_t> blocks) const {
  for (size_t at = 0; at < blocks.size(); at += bytes) {
    for (int i = 0; i < float_count(*this); ++i) {
      const auto scale = load_unaligned<float>(&blocks[at + i * sizeof(float)]);
      if (!std::isfinite(widen(to_half(scale)))) return false;
    }
  }
  return true;
}

void OldBlock::convert(std::span<const uint8_t> blocks, uint8_t* out) const {
  const size_t new_bytes = format->bytes_for(weights);
  for (size_t at = 0; at < blocks.size(); at += bytes, out += new_bytes) {
    if (format->is_integer()) {
      convert_block(*this, &blocks[at], out);
    } else {
      decode_block(*this, &blocks[at], out);
    }
  }
}

const OldBlock* find_old_block(int64_t id, BlockEra era) {
  if (era == BlockEra::current) return nullptr;
  const auto blocks = era == BlockEra::paired_nibbles ? std::span<const OldBlock>(kPaired)
                                                      : std::span<const OldBlock>(kWithFloatScales);
  const auto found = std::ranges::find(blocks, id, &OldBlock::id);
  return found == blocks.end() ? nullptr : &*found;
}

}  // namespace puna
