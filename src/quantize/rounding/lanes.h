#pragma once

#include <cstdint>
#include <utility>

// SIMD vectors of floats, with the same arithmetic on every CPU. The portable ones have four lanes.
#ifndef PUNA_ISA
#define PUNA_ISA portable
#define PUNA_LANES 4
#endif

namespace puna::rounding::PUNA_ISA {

inline constexpr int kLanes = PUNA_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

template <size_t... kLane>
Floats strided(const float* first, size_t step, std::index_sequence<kLane...> /*lanes*/) {
  return Floats{first[kLane * step]...};
}
inline Floats strided(const float* first, size_t step) {
  return strided(first, step, std::make_index_sequence<kLanes>());
}
inline Floats splat(float value) { return Floats{} + value; }
inline Floats lower(Floats a, Floats b) { return a < b ? a : b; }
inline Floats higher(Floats a, Floats b) { return a > b ? a : b; }
inline Floats magnitude(Floats a) { return higher(a, -a); }

// Zero where the divisor is too small to divide by.
inline Floats ratio(Floats a, Floats b) { return magnitude(b) > 1e-30F ? a / b : Floats{}; }
// Rounds numbers below 2^22: the sum is too large to have a fraction, so the addition rounds it.
inline Floats nearest_whole(Floats a) { return (a + 0x1.8p23F) - 0x1.8p23F; }

}  // namespace puna::rounding::PUNA_ISA
