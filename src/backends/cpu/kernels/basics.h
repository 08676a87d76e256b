#pragma once

#include "plan/functions.h"

// Small pieces that every kernel shares, over the vector header.
namespace puna::cpu::PUNA_ISA {

using namespace arithmetic;

inline constexpr int kCacheLine = 64;
inline constexpr int kPanelVectors = kPanelRows / kWidth;
inline constexpr int kLaneVectors = kLanes / kWidth;

template <class Vector>
PUNA_INLINE Vector load_as(const void* from) {
  Vector x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

PUNA_INLINE F32 load(const float* from) { return load_as<F32>(from); }
PUNA_INLINE void store(float* to, F32 x) { std::memcpy(to, &x, sizeof x); }
PUNA_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }

// These touch no more than `count` floats, which may be none. The other lanes load as zero.
PUNA_INLINE F32 load_first(const float* from, int count) {
  if (count >= kWidth) [[likely]] {
    return load(from);
  }
  float lanes[kWidth] = {};
  std::copy_n(from, std::max(count, 0), lanes);
  return load(lanes);
}

PUNA_INLINE void store_first(float* to, F32 x, int count) {
  if (count >= kWidth) [[likely]] {
    return store(to, x);
  }
  float lanes[kWidth];
  store(lanes, x);
  std::copy_n(lanes, std::max(count, 0), to);
}

PUNA_INLINE I32 lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_as<I32>(kNumbers);
}

template <int (*kSource)(int), class Vector, int... kLane>
PUNA_INLINE Vector shuffle(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  constexpr I32 kSources = {kSource(kLane)...};
  return __builtin_shuffle(a, b, kSources);
#endif
}

// Each lane takes lane kSource(lane) of `a` followed by `b`.
template <int (*kSource)(int), class Vector>
PUNA_INLINE Vector shuffle(Vector a, Vector b) {
  return shuffle<kSource>(a, b, std::make_integer_sequence<int, kWidth>());
}

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

// Swaps the lanes whose numbers differ in the bit kDistance.
template <int kDistance, class Vector>
PUNA_INLINE Vector swap_lanes(Vector x) {
  return shuffle<partner_lane<kDistance>>(x, x);
}

// Folds the lanes in halves, as arithmetic::fold_lanes does.
template <int kHalf = kLanes / 2>
PUNA_INLINE float fold(F32 (&lanes)[kLaneVectors]) {
  if constexpr (kHalf >= kWidth) {
    PUNA_UNROLL
    for (int v = 0; v < kHalf / kWidth; ++v) lanes[v] += lanes[v + kHalf / kWidth];
  } else {
    lanes[0] += swap_lanes<kHalf>(lanes[0]);
  }
  if constexpr (kHalf > 1) return fold<kHalf / 2>(lanes);
  return lanes[0][0];
}

// As to_bfloat, with the result in each lane's high half.
PUNA_INLINE U32 round_to_bfloat(F32 x) {
  const U32 bits = U32(x);
  const U32 nearest = bits + 0x7FFF + (bits >> 16 & 1);
  return ((I32(bits) & INT32_MAX) > 0x7F800000 ? bits | 0x400000 : nearest) & 0xFFFF0000;
}

struct VectorLanes {
  using Floats = F32;

  PUNA_INLINE static F32 splat(float x) { return PUNA_ISA::splat(x); }
  PUNA_INLINE static F32 fma(F32 a, F32 b, F32 c) { return PUNA_ISA::fma(a, b, c); }
  PUNA_INLINE static F32 sqrt(F32 x) { return PUNA_ISA::sqrt(x); }
  PUNA_INLINE static F32 power_of_two(F32 low_bits) { return F32((U32(low_bits) + 127) << 23); }
};
using Math = Functions<VectorLanes>;

PUNA_INLINE F32 exp(F32 x) { return Math::exp(x); }

enum class CacheLevel { l2 = 2, l1 = 3 };  // as __builtin_prefetch numbers them

// A stream of prefetches, spread over the work that comes before its data is needed. The address is
// a number, since it may run past the end of the data.
struct Prefetch {
  uintptr_t address = 0;
  size_t step = 0;

  template <int kLines, CacheLevel kLevel = CacheLevel::l1>
  PUNA_INLINE void advance() {
    PUNA_UNROLL
    for (size_t line = 0; line < kLines; ++line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLine), 0,
                         int(kLevel));
    }
    address += step;
  }
};

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Cuts `count` rows into the fewest tiles of at most `largest`, all of nearly one size.
struct Tiling {
  int tiles;
  int size;
  int longer;  // this many tiles come first, and have one more

  Tiling(int count, int largest)
      : tiles(divide_up(count, largest)), size(count / tiles), longer(count % tiles) {}
  int first(int tile) const { return tile * size + std::min(tile, longer); }
  int rows(int tile) const { return size + (tile < longer ? 1 : 0); }
};

}  // namespace puna::cpu::PUNA_ISA
