#pragma once

// The compiler's vectors of PUNA_LANES floats, or half as many doubles, and loops over them.
namespace puna::sampling::PUNA_ISA {

inline constexpr size_t kFloats = PUNA_LANES;
inline constexpr size_t kDoubles = PUNA_LANES / 2;

using F32 = float __attribute__((vector_size(4 * kFloats)));
using I32 = int32_t __attribute__((vector_size(4 * kFloats)));
using F64 = double __attribute__((vector_size(8 * kDoubles)));
using U64 = uint64_t __attribute__((vector_size(8 * kDoubles)));
using ShortF32 = float __attribute__((vector_size(4 * kDoubles)));
using ShortU32 = uint32_t __attribute__((vector_size(4 * kDoubles)));

template <class Vector>
Vector load(const void* from) {
  Vector x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

template <class Vector>
void store(void* to, Vector x) {
  std::memcpy(to, &x, sizeof x);
}

inline F32 splat(float x) { return x - F32{}; }
inline F64 splat(double x) { return x - F64{}; }

inline I32 lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(kNumbers);
}

// widen loads floats as doubles, higher is the maximum, and lanes_below has a bit for each lane in
// which a < b. GCC 12 makes slow code of these on x86, unless it is told the instruction.
#if PUNA_LANES == 16
inline F64 widen(const float* from) { return _mm512_maskz_cvtps_pd(0xFF, load<__m256>(from)); }
inline F64 higher(F64 a, F64 b) { return _mm512_maskz_max_pd(0xFF, a, b); }
inline uint32_t lanes_below(F32 a, F32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
inline uint32_t lanes_below(F64 a, F64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
#elif PUNA_LANES == 8
inline F64 widen(const float* from) { return _mm256_cvtps_pd(load<__m128>(from)); }
inline F64 higher(F64 a, F64 b) { return _mm256_max_pd(a, b); }
inline uint32_t lanes_below(F32 a, F32 b) { return _mm256_movemask_ps(__m256(a < b)); }
inline uint32_t lanes_below(F64 a, F64 b) { return _mm256_movemask_pd(__m256d(a < b)); }
#else
inline F64 widen(const float* from) { return __builtin_convertvector(load<ShortF32>(from), F64); }
inline F64 higher(F64 a, F64 b) { return a > b ? a : b; }
inline uint32_t lanes_below(F32 a, F32 b) {
  const auto halves = U64((a < b) & I32{1, 2, 4, 8});
  const uint64_t both = halves[0] | halves[1];
  return uint32_t(both | both >> 32);
}
inline uint32_t lanes_below(F64 a, F64 b) {
  const U64 bits = U64(a < b) & U64{1, 2};
  return uint32_t(bits[0] | bits[1]);
}
#endif

// Calls body(pointer, position, lane) for each vector of kSize values. `lane` is the position
// within its group. The last group is filled up with removed tokens.
template <size_t kSize, class Body>
[[gnu::always_inline]] inline void for_each_vector(Floats values, const Body& body) {
  float last[kGroup];
  for (size_t at = 0; at < values.size(); at += kGroup) {
    const float* group = values.data() + at;
    if (values.size() - at < kGroup) [[unlikely]] {
      for (size_t i = 0; i < kGroup; ++i) last[i] = at + i < values.size() ? group[i] : -INFINITY;
      group = last;
    }
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kGroup; lane += kSize) body(group + lane, at + lane, lane);
  }
}

// A sum over eight fixed lanes, so that it is rounded alike for any width of vector.
struct LaneSum {
  static constexpr size_t kLanes = 8;
  F64 vectors[kLanes / kDoubles] = {};

  void add(size_t lane, F64 x) { vectors[lane % kLanes / kDoubles] += x; }
  double total() const {
    double sum = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) sum += vectors[lane / kDoubles][lane % kDoubles];
    return sum;
  }
};

}  // namespace puna::sampling::PUNA_ISA
