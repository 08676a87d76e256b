#pragma once

#include "backends/cpu/vector/avx.h"

// The vector header for AVX2 with VNNI.
namespace puna::cpu::PUNA_ISA {

inline constexpr ByteDot kByteDot = ByteDot::first_unsigned;

// Adds to each lane the products of its four unsigned and four signed bytes.
PUNA_INLINE I32 byte_dot(I32 sums, I32 unsigned_bytes, I32 signed_bytes) {
  // With the intrinsic, GCC 12 copies the sums to another register and back.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(unsigned_bytes), "x"(signed_bytes));
  return sums;
}

}  // namespace puna::cpu::PUNA_ISA
