#pragma once

#include "backends/cpu/kernels/basics.h"

// A few vectors that go through a function step by step together. One exp is a long chain of
// dependent instructions, and a core looks too little ahead to overlap enough of them by itself.
namespace puna::cpu::PUNA_ISA {

#define PUNA_EACH(value)                                \
  Bundle result;                                        \
  PUNA_UNROLL                                           \
  for (int i = 0; i < kVectors; ++i) result[i] = value; \
  return result

// It is its own `Lanes`, for Functions.
template <int kVectors>
struct Bundle {
  using Floats = Bundle;

  F32 vectors[kVectors];

  Bundle() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): as a float mixes with a vector
  PUNA_INLINE Bundle(float x) : Bundle(splat(x)) {}
  PUNA_INLINE F32& operator[](int index) { return vectors[index]; }

  PUNA_INLINE static Bundle splat(float x) { PUNA_EACH(PUNA_ISA::splat(x)); }
  PUNA_INLINE static Bundle load(const float* from, size_t stride) {
    PUNA_EACH(PUNA_ISA::load(from + i * stride));
  }
  PUNA_INLINE static Bundle fma(Bundle a, Bundle b, Bundle c) {
    PUNA_EACH(PUNA_ISA::fma(a[i], b[i], c[i]));
  }
  PUNA_INLINE static Bundle sqrt(Bundle x) { PUNA_EACH(PUNA_ISA::sqrt(x[i])); }
  PUNA_INLINE static Bundle power_of_two(Bundle x) { PUNA_EACH(VectorLanes::power_of_two(x[i])); }
  PUNA_INLINE static Bundle if_below(Bundle a, Bundle b, Bundle then, Bundle otherwise) {
    PUNA_EACH(a[i] < b[i] ? then[i] : otherwise[i]);
  }

  PUNA_INLINE friend Bundle operator-(Bundle x) { PUNA_EACH(-x[i]); }
  PUNA_INLINE friend Bundle operator+(Bundle a, Bundle b) { PUNA_EACH(a[i] + b[i]); }
  PUNA_INLINE friend Bundle operator-(Bundle a, Bundle b) { PUNA_EACH(a[i] - b[i]); }
  PUNA_INLINE friend Bundle operator*(Bundle a, Bundle b) { PUNA_EACH(a[i] * b[i]); }
  PUNA_INLINE friend Bundle operator/(Bundle a, Bundle b) { PUNA_EACH(a[i] / b[i]); }
};

#undef PUNA_EACH

}  // namespace puna::cpu::PUNA_ISA
