#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "weights/quant/grids.h"

// The arithmetic of the integer formats, apart from where their bytes lie. Kernels are written for
// a coding, not for a format.
namespace puna {

// How a block stores its scale.
enum class ScaleType {
  half,
  exponent,  // a byte e that stands for 2^(e - 128)
  none,
};

// How a group's own scale and minimum (llama.cpp's sub-block scales) are stored. They multiply the
// block's scale and minimum.
enum class Multiples {
  none,
  byte,      // signed
  six_bits,  // unsigned
  nibble,
  odd,     // from 1 to 31
  float8,  // the seven low bits of an E4M3, with no NaN
};

// A code is a quantized weight. The weight is `scale * value(code) - minimum`, with one scale and
// minimum for each group.
struct Coding {
  int block = 0;   // weights that share a stored scale
  int group = 32;  // weights in one integer sum: 16 or 32
  int bits = 0;
  int step = 1;  // between the levels of neighbouring codes; a power of two
  int zero = 0;
  bool has_minimum = false;
  ScaleType scale_type = ScaleType::half;
  float unit = 1;  // a constant factor of the scale; a power of two
  Multiples multiples = Multiples::none;
  bool is_ternary = false;  // no code is above 2, so five fit in a byte
  bool has_table = false;   // if so, a four-bit code is an index in `table`
  std::array<uint8_t, 16> table = {};
  Grid grid = {};

  constexpr int groups() const { return block / group; }
  constexpr int level(int code) const { return has_table ? table[code] : code * step; }
  constexpr int value(int code) const { return level(code) - zero; }
  constexpr int highest_level() const {
    return has_table ? *std::max_element(table.begin(), table.end()) : level((1 << bits) - 1);
  }
  constexpr bool operator==(const Coding&) const = default;

  constexpr Coding with_values(const std::array<int, 16>& values) const {
    Coding result = *this;
    result.bits = 4;
    result.has_table = true;
    result.zero = -*std::min_element(values.begin(), values.end());
    for (size_t i = 0; i < 16; ++i) result.table[i] = uint8_t(values[i] + result.zero);
    return result;
  }
  // The top bit of a code is its sign.
  constexpr Coding with_magnitudes(const std::array<int, 8>& magnitudes) const {
    std::array<int, 16> values{};
    for (size_t i = 0; i < 16; ++i) values[i] = i < 8 ? magnitudes[i] : -magnitudes[i - 8];
    return with_values(values);
  }
};

// The tables of values are those of ggml-common.h in llama.cpp.
namespace coding {

inline constexpr Coding kQ1_0 = {.block = 128, .bits = 1, .step = 2, .zero = 1};
inline constexpr Coding kQ2_0 = {.block = 64, .bits = 2, .zero = 1};
inline constexpr Coding kQ4_0 = {.block = 32, .bits = 4, .zero = 8};
inline constexpr Coding kQ4_1 = {.block = 32, .bits = 4, .has_minimum = true};
inline constexpr Coding kQ5_0 = {.block = 32, .bits = 5, .zero = 16};
inline constexpr Coding kQ5_1 = {.block = 32, .bits = 5, .has_minimum = true};
inline constexpr Coding kQ8_0 = {.block = 32, .bits = 8, .zero = 128};

inline constexpr Coding kQ2_K = {
    .block = 256, .group = 16, .bits = 2, .has_minimum = true, .multiples = Multiples::nibble};
inline constexpr Coding kQ3_K = {
    .block = 256, .group = 16, .bits = 3, .zero = 4, .multiples = Multiples::byte};
inline constexpr Coding kQ4_K = {
    .block = 256, .bits = 4, .has_minimum = true, .multiples = Multiples::six_bits};
inline constexpr Coding kQ5_K = {
    .block = 256, .bits = 5, .has_minimum = true, .multiples = Multiples::six_bits};
inline constexpr Coding kQ6_K = {
    .block = 256, .group = 16, .bits = 6, .zero = 32, .multiples = Multiples::byte};

inline constexpr Coding kTQ1_0 = {.block = 256, .bits = 2, .zero = 1, .is_ternary = true};
inline constexpr Coding kTQ2_0 = {.block = 256, .bits = 2, .zero = 1};

// Twice the values of E2M1, in the Open Compute Project's Microscaling specification.
inline constexpr std::array kFp4 = {0, 1, 2, 3, 4, 6, 8, 12};
inline constexpr Coding kMXFP4 =
    Coding{.block = 32, .scale_type = ScaleType::exponent}.with_magnitudes(kFp4);
inline constexpr Coding kNVFP4 = Coding{.block = 64,
                                        .group = 16,
                                        .scale_type = ScaleType::none,
                                        .unit = 0.5,
                                        .multiples = Multiples::float8}
                                     .with_magnitudes(kFp4);

inline constexpr std::array kIq4 = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr Coding kIQ4_NL = Coding{.block = 32}.with_values(kIq4);
inline constexpr Coding kIQ4_XS =
    Coding{.block = 256, .multiples = Multiples::byte}.with_values(kIq4);

constexpr Coding on_grid(Grid grid, int group, float unit) {
  return {.block = 256, .group = group, .unit = unit, .multiples = Multiples::odd, .grid = grid};
}

// In eighths: -1, 0 or 1, plus or minus 1/8.
inline constexpr std::array kIq1 = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7, 0, 0, 0, 0, 0};
inline constexpr Coding kIQ1_S = on_grid(grid::kIq1, 32, 0.125).with_values(kIq1);
inline constexpr Coding kIQ1_M = on_grid(grid::kIq1, 16, 0.125).with_values(kIq1);

inline constexpr std::array kIq2 = {8, 25, 43, 0, 0, 0, 0, 0};
inline constexpr Coding kIQ2_XXS = on_grid(grid::kIq2Xxs, 32, 0.125).with_magnitudes(kIq2);
inline constexpr Coding kIQ2_XS = on_grid(grid::kIq2Xs, 16, 0.125).with_magnitudes(kIq2);
inline constexpr Coding kIQ2_S = on_grid(grid::kIq2S, 16, 0.125).with_magnitudes(kIq2);

inline constexpr Coding kIQ3_XXS =
    on_grid(grid::kIq3Xxs, 32, 0.25).with_magnitudes({4, 12, 20, 28, 36, 44, 52, 62});
inline constexpr Coding kIQ3_S =
    on_grid(grid::kIq3S, 32, 1).with_magnitudes({1, 3, 5, 7, 9, 11, 13, 15});

inline constexpr std::array kAll = {kQ1_0,   kQ2_0,  kQ4_0,    kQ4_1,   kQ5_0,  kQ5_1,  kQ8_0,
                                    kQ2_K,   kQ3_K,  kQ4_K,    kQ5_K,   kQ6_K,  kTQ1_0, kTQ2_0,
                                    kMXFP4,  kNVFP4, kIQ4_NL,  kIQ4_XS, kIQ1_S, kIQ1_M, kIQ2_XXS,
                                    kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S};

}  // namespace coding
}  // namespace puna
