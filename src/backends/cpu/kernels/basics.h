#pragma once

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
  if (count >= kWidth) [[likely]]
    return load(from);
  float lanes[kWidth] = {};
  std::copy_n(from, std::max(count, 0), lanes);
  return load(lanes);
}

PUNA_INLINE void store_first(float* to, F32 x, int count) {
  if (count >= kWidth) [[likely]]
    return store(to, x);
  float lanes[kWidth];
  store(lanes, x);
  std::copy_n(lanes, std::max(count, 0), to);
}

PUNA_INLINE I32 lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_as<I32>(kNumbers);
}

PUNA_INLINE float fold(const F32 (&lanes)[kLaneVectors]) {
  std::array<float, kLanes> floats{};
  PUNA_UNROLL
  for (int v = 0; v < kLaneVectors; ++v) store(&floats[v * kWidth], lanes[v]);
  return fold_lanes(floats);
}

PUNA_INLINE F32 exp(F32 x) {
  const F32 capped = x > kExpHighest ? splat(kExpHighest) : x;
  const F32 rounded = fma(capped, splat(kLog2E), splat(kRounder));
  const F32 twos = rounded - kRounder;
  const F32 rest = fma(twos, splat(-kLn2Low), fma(twos, splat(-kLn2High), capped));
  F32 sum = splat(kExpSeries[0]);
  PUNA_UNROLL
  for (size_t i = 1; i < kExpSeries.size(); ++i) sum = fma(sum, rest, splat(kExpSeries[i]));
  return x < kExpLowest ? F32{} : sum * F32((U32(rounded) + 127) << 23);
}

// A stream of prefetches, spread over the work that comes before its data is needed. The address is
// a number, since it may run past the end of the data.
struct Prefetch {
  uintptr_t address = 0;
  size_t step = 0;

  template <int kLines>
  PUNA_INLINE void advance() {
    PUNA_UNROLL
    for (size_t line = 0; line < kLines; ++line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLine));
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
