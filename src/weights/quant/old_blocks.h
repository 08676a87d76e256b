#pragma once

#include "weights/quant/format.h"

// The block layouts of files from before GGUF. They are those of llama.cpp's ggml.c before and
// after its pull requests 1405 (GGJT 2) and 1508 (GGJT 3).
namespace puna {

enum class BlockEra {
  paired_nibbles,  // a byte holds two neighbours, not weights i and i + 16
  float_scales,    // Q4_0, Q4_1 and Q8_0 have F32 scales
  current,
};

// An old block layout: a scale, perhaps an offset, and codes.
struct OldBlock {
  int id;
  std::string_view name;
  int weights;
  int bytes;
  bool has_float_scales;
  bool has_paired_nibbles;
  // What it is converted to: the same codes with F16 scales, or F16 if GGUF has no such block.
  const Format* format;

  bool is_rounded() const { return has_float_scales || !format->is_integer(); }
  // Whether half precision has the range for every scale of these blocks.
  bool has_sound_scales(std::span<const uint8_t> blocks) const;
  void convert(std::span<const uint8_t> blocks, uint8_t* out) const;
};

// Null if in that era the type had its GGUF layout, or did not exist.
const OldBlock* find_old_block(int64_t id, BlockEra era);

}  // namespace puna
