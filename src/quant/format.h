#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "quant/half.h"

// Weight formats. Their numbers and byte layouts are those of GGUF (ggml.h and ggml-common.h in
// llama.cpp).
namespace puna {

// The arithmetic of an integer format: a weight is `scale * (code - zero) - minimum`, with one
// scale and minimum for each group. Kernels are written for a coding, not for a format.
struct Coding {
  int block = 0;  // weights that share a half-precision scale
  int group = 0;  // weights that share a whole multiple of it; equal to `block` where there is none
  int bits = 0;
  int zero = 0;
  bool has_minimum = false;
  bool exponent_scale = false;  // the scale is not a half, but a byte e that stands for 2^(e - 128)
  // With `table_bits`, a code of four bits stands for its entry here.
  int table_bits = 0;
  std::array<uint8_t, 16> table = {};

  constexpr int groups() const { return block / group; }
  constexpr int value_bits() const { return table_bits > 0 ? table_bits : bits; }
  constexpr int value(uint8_t code) const { return (table_bits > 0 ? table[code] : code) - zero; }
  constexpr bool operator==(const Coding&) const = default;
};

// Twice the values of E2M1, in the Open Compute Project's Microscaling specification, plus 12.
inline constexpr Coding kFp4Coding = {
    .block = 32,
    .group = 32,
    .bits = 4,
    .zero = 12,
    .exponent_scale = true,
    .table_bits = 5,
    .table = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0}};

// One block of any integer format, spread out.
struct Block {
  std::array<uint8_t, 256> codes;
  std::array<int8_t, 16> scale_multiples;  // unset where the block is one group
  std::array<int8_t, 16> minimum_multiples;
  Half scale;
  Half minimum;

  float group_scale(const Coding& coding, int group) const {
    if (coding.exponent_scale) {
      const auto exponent = uint32_t(scale);
      return std::bit_cast<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
    }
    return widen(scale) * (coding.groups() > 1 ? float(scale_multiples[group]) : 1.0F);
  }
  float group_minimum(const Coding& coding, int group) const {
    return widen(minimum) * (coding.groups() > 1 ? float(minimum_multiples[group]) : 1.0F);
  }
};

struct Format {
  std::string_view name;
  int id = -1;  // in GGUF
  int block_weights = 1;
  int block_bytes = 0;
  // An integer format has these two,
  Coding coding = {};
  void (*unpack)(const uint8_t* __restrict bytes, Block& __restrict block) = nullptr;
  // a float format has this, and a format that we only know by name and size has neither.
  void (*widen)(const uint8_t* bytes, std::span<float> out) = nullptr;

  bool is_integer() const { return unpack != nullptr; }
  bool is_supported() const { return unpack != nullptr || widen != nullptr; }
  size_t bytes_for(size_t weights) const { return weights / block_weights * block_bytes; }

  // `out` holds a whole number of blocks.
  void decode(const uint8_t* bytes, std::span<float> out) const;
};

extern const Format kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ5_0, kQ4_K, kQ5_K, kQ6_K, kMXFP4;

std::span<const Format* const> supported_formats();

// Any format that GGUF defines, supported or not; null for another.
const Format* find_format(int64_t id);
const Format* find_format(std::string_view name);

}  // namespace puna
