#pragma once

#include "backends/cpu/kernels/basics.h"

// The float product under both float weights and attention: one FMA chain for each sum.
namespace puna::cpu::PUNA_ISA {

// The distance between rows of the left side, which is also the greatest depth of one product.
inline constexpr int kFloatSlab = 256;
inline constexpr int kSumRegisters = kRegisters * 3 / 4;

// sums[row][column] += left[row][k] * right[k][column], for k ascending.
template <class Element>
struct FloatProduct {
  const float* left;
  const Element* right;
  size_t right_step;         // from one k to the next
  size_t right_vector_step;  // from one vector of columns to the next
  int depth;
  float* sums;
  size_t sums_stride;
  bool from_zero;
};

// For `bfloat_dot`. Both sides of a product then have a pair in the place of each float.
enum class BFloatPair : uint32_t {};

PUNA_INLINE F32 load(const BFloatPair* from) { return load_as<F32>(from); }

template <class Element, class Vector>
PUNA_INLINE Vector add_product(Vector sums, Vector right, Vector left) {
  if constexpr (std::is_same_v<Element, BFloatPair>) {
    return bfloat_dot(sums, right, left);
  } else {
    return fma(right, left, sums);
  }
}

template <int kRows, int kVectors, class Element>
void float_tile(const FloatProduct<Element>& product, Prefetch& prefetch) {
  F32 sums[kRows][kVectors];
  PUNA_UNROLL
  for (int r = 0; r < kRows; ++r) {
    PUNA_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] =
          product.from_zero ? F32{} : load(product.sums + r * product.sums_stride + v * kWidth);
    }
  }
  Prefetch ahead = prefetch;
  const Element* right = product.right;
  for (const float* left = product.left; left < product.left + product.depth; ++left) {
    ahead.advance<divide_up<int>(kVectors * kWidth * sizeof(Element), kCacheLine)>();
    F32 columns[kVectors];
    PUNA_UNROLL
    for (int v = 0; v < kVectors; ++v) columns[v] = load(right + v * product.right_vector_step);
    PUNA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const F32 factor = splat(left[r * kFloatSlab]);
      PUNA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = add_product<Element>(sums[r][v], columns[v], factor);
      }
    }
    right += product.right_step;
  }
  prefetch = ahead;
  float* const out = product.sums;
  const size_t stride = product.sums_stride;
  PUNA_UNROLL
  for (int r = 0; r < kRows; ++r) {
    PUNA_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + r * stride + v * kWidth, sums[r][v]);
  }
}

template <int kMostRows, int kVectors, class Element>
void float_tile(int rows, const FloatProduct<Element>& product, Prefetch& prefetch) {
  if constexpr (kMostRows > 1) {
    if (rows < kMostRows) return float_tile<kMostRows - 1, kVectors>(rows, product, prefetch);
  }
  float_tile<kMostRows, kVectors>(product, prefetch);
}

// Covers `vectors` vectors of columns, in the widest tiles that fit the registers. Each byte that
// it reads moves the prefetch on by 1 / `sharers` bytes; 0 holds it still.
template <int kMostRows, int kVectors, int kFewestVectors, class Element>
void float_rows(int rows, int vectors, FloatProduct<Element> product, Prefetch& prefetch,
                int sharers) {
  constexpr int kFittingRows = std::min(kMostRows, (kRegisters - kVectors - 2) / kVectors);
  prefetch.step =
      sharers == 0 ? 0 : divide_up<size_t>(kVectors * kWidth * sizeof(Element), sharers);
  for (; vectors >= kVectors && rows <= kFittingRows; vectors -= kVectors) {
    float_tile<kFittingRows, kVectors>(rows, product, prefetch);
    product.right += kVectors * product.right_vector_step;
    product.sums += kVectors * kWidth;
  }
  if constexpr (kVectors > kFewestVectors) {
    if (vectors > 0) {
      float_rows<kMostRows, kVectors / 2, kFewestVectors>(rows, vectors, product, prefetch,
                                                          sharers);
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
