#pragma once

#include "backends/cpu/vector/avx.h"

// The vector header for AVX2 alone.
namespace puna::cpu::PUNA_ISA {

inline constexpr ByteDot kByteDot = ByteDot::none;

// In place of a byte dot product, these treat a lane as two 16-bit sums.

// In each sum, the products of two unsigned and two signed bytes, which saturate.
PUNA_INLINE I32 pair_dot(I32 unsigned_bytes, I32 signed_bytes) {
  return I32(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes)));
}
// Wraps around.
PUNA_INLINE I32 add_pairs(I32 a, I32 b) { return I32(_mm256_add_epi16(__m256i(a), __m256i(b))); }
PUNA_INLINE I32 join_pairs(I32 x) {
  return I32(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi16(1)));
}

// Stops the compiler from regrouping a chain of sums, which would spill registers.
PUNA_INLINE void pin(I32& x) { asm("" : "+x"(x)); }

}  // namespace puna::cpu::PUNA_ISA
