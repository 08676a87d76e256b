#pragma once

#include <bit>
#include <cstdint>

namespace puna {

// The bits of IEEE binary16, of bfloat16, and of the Open Compute Project's E4M3.
enum class Half : uint16_t {};
enum class BFloat : uint16_t {};
enum class Float8 : uint8_t {};

inline float widen(float value) { return value; }

inline float widen(BFloat value) { return std::bit_cast<float>(uint32_t(value) << 16); }

inline float widen(Half value) {
  const uint32_t sign = (uint32_t(value) & 0x8000) << 16;
  const uint32_t rest = uint32_t(value) & 0x7FFF;
  if (rest >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | rest << 13);
  if (rest >= 0x0400) return std::bit_cast<float>(sign | ((rest << 13) + ((127 - 15) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(float(rest) * 0x1p-24F));
}

// The value of an E4M3's low seven bits, ignoring NaN. Shifted into a half, they give 1/256 of it.
inline float float8_magnitude(int bits) { return widen(Half(bits << 7)) * 256; }

inline float widen(Float8 value) {
  const int rest = int(value) & 0x7F;
  const float magnitude = rest == 0x7F ? widen(Half(0x7E00)) : float8_magnitude(rest);
  return int(value) == rest ? magnitude : -magnitude;
}

// These two round to nearest, ties to even, as the hardware does.
inline BFloat to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return BFloat(bits >> 16 | 0x40);
  return BFloat((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline Half to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t rest = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  const auto magnitude = std::bit_cast<float>(rest);
  if (rest > 0x7F800000) return Half(sign | 0x7E00);
  if (magnitude >= 65520.0F) return Half(sign | 0x7C00);
  // Near 0.5 floats are 2^-24 apart, as denormal halves are, so the addition does the rounding.
  if (magnitude < 0x1p-14F) return Half(sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7FF));
  return Half(sign | (rest - ((127 - 15) << 23) + 0xFFF + (rest >> 13 & 1)) >> 13);
}

}  // namespace puna
