#pragma once

#include <cstdint>

// Four floats, which every CPU that Puna runs on has registers for, with the same arithmetic.
namespace puna::lanes {

inline constexpr int kLanes = 4;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats splat(float value) { return Floats{} + value; }
inline Floats lower(Floats a, Floats b) { return a < b ? a : b; }
inline Floats higher(Floats a, Floats b) { return a > b ? a : b; }
inline Floats magnitude(Floats a) { return higher(a, -a); }
inline float total(Floats a) { return (a[0] + a[2]) + (a[1] + a[3]); }
// Zero where the divisor is too small to divide by.
inline Floats ratio(Floats a, Floats b) { return magnitude(b) > 1e-30F ? a / b : Floats{}; }
// Of numbers below 2^22. Floats that large have no fraction, so the addition does the rounding.
inline Floats nearest_whole(Floats a) { return (a + 0x1.8p23F) - 0x1.8p23F; }

}  // namespace puna::lanes
