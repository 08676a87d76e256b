#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "weights/quant/coding.h"
#include "weights/quant/half.h"

// Weight formats. Their numbers and byte layouts are those of GGUF (ggml.h and ggml-common.h in
// llama.cpp).
namespace puna {

// One block of any integer format, unpacked to a byte for each code. Unused fields are unset.
struct Block {
  std::array<uint8_t, 256> codes;
  std::array<uint16_t, 64> indices;  // the codes' indices in the grid, for IQ1 to IQ3
  std::array<int8_t, 16> scale_multiples;
  std::array<int8_t, 16> minimum_multiples;
  Half scale;
  Half minimum;

  float group_scale(const Coding& coding, int group) const;
  float group_minimum(const Coding& coding, int group) const;
};

struct Format {
  std::string_view name;
  int id = -1;  // in GGUF
  int block_weights = 1;
  int block_bytes = 0;
  // Set for an integer format.
  Coding coding = {};
  void (*unpack)(const uint8_t* __restrict bytes, Block& __restrict block) = nullptr;
  // Set for a float format. A format that is known only by name and size has neither function.
  void (*widen)(const uint8_t* bytes, std::span<float> out) = nullptr;
  // Set for the formats of the KV cache. It takes a whole number of blocks.
  void (*encode)(std::span<const float> values, uint8_t* out) = nullptr;

  bool is_integer() const { return unpack != nullptr; }
  bool is_supported() const { return unpack != nullptr || widen != nullptr; }
  size_t bytes_for(size_t weights) const { return weights / block_weights * block_bytes; }

  // `out` holds a whole number of blocks.
  void decode(const uint8_t* bytes, std::span<float> out) const;
  // As `encode`, with zeros after the values to fill their last block.
  void encode_padded(std::span<const float> values, uint8_t* out) const;
};

extern const Format kF32, kF16, kBF16, kF8_E4M3;
extern const Format kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0;
extern const Format kQ2_K, kQ3_K, kQ4_K, kQ5_K, kQ6_K;
extern const Format kQ1_0, kQ2_0, kTQ1_0, kTQ2_0;
extern const Format kMXFP4, kNVFP4, kIQ4_NL, kIQ4_XS;
extern const Format kIQ1_S, kIQ1_M, kIQ2_XXS, kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S;

std::span<const Format* const> supported_formats();
// The formats that the KV cache may use.
std::span<const Format* const> cache_formats();
// Looks among `cache_formats`, ignoring case. Null if there is none of that name.
const Format* find_cache_format(std::string_view name);
std::string cache_format_names(std::string_view separator);

// Any format that GGUF defines, supported or not; null for another.
const Format* find_format(int64_t id);
const Format* find_format(std::string_view name);

// Whether llama.cpp has removed the format.
bool is_retired(const Format& format);

}  // namespace puna
