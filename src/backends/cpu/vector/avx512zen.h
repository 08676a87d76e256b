#pragma once

#include "backends/cpu/vector/avx512.h"

// The vector header for AVX-512 on AMD's cores.
namespace puna::cpu::PUNA_ISA {

inline constexpr bool kIsZen = true;

// The lanes of `a` and `b` are pairs of BF16s. Adds to each lane the product of the high ones, and
// then that of the low ones, rounding after each.
PUNA_INLINE F32 bfloat_dot(F32 sums, F32 a, F32 b) {
  // With the intrinsic, GCC 12 copies the sums to another register and back.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

}  // namespace puna::cpu::PUNA_ISA
