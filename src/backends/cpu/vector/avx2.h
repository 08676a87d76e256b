#pragma once

// The vector header for AVX2: all that the kernels need beyond the compiler's vector operators.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kWidth = 8;
inline constexpr int kRegisters = 16;
inline constexpr bool kHasByteDot = false;

using F32 = float __attribute__((vector_size(32)));
using I32 = int32_t __attribute__((vector_size(32)));
using U32 = uint32_t __attribute__((vector_size(32)));

PUNA_INLINE F32 splat(float x) { return _mm256_set1_ps(x); }
PUNA_INLINE I32 splat(int32_t x) { return I32(_mm256_set1_epi32(x)); }
PUNA_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
PUNA_INLINE F32 sqrt(F32 x) { return _mm256_sqrt_ps(x); }
// Each byte, from 0 to 15, becomes its entry in the table.
PUNA_INLINE I32 look_up(const uint8_t* table, I32 bytes) {
  const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
  return I32(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), __m256i(bytes)));
}
PUNA_INLINE I32 round_to_int(F32 x) { return I32(_mm256_cvtps_epi32(x)); }

// These widen or narrow one element for each lane.
PUNA_INLINE F32 load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
PUNA_INLINE F32 load(const BFloat* from) {
  return F32(U32(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))))
             << 16);
}
PUNA_INLINE I32 load(const int8_t* from) { return I32(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
PUNA_INLINE void store(Half* to, F32 x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PUNA_INLINE void store(int8_t* to, I32 x) {
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(words, words));
}

PUNA_INLINE float highest_lane(F32 x) {
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_max_ps(half, _mm_movehdup_ps(half)));
}
PUNA_INLINE int32_t highest_lane(I32 x) {
  __m128i half =
      _mm_max_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4E));
  return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xB1)));
}
PUNA_INLINE int32_t sum_lanes(I32 x) {
  __m128i half =
      _mm_add_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  half = _mm_add_epi32(half, _mm_shuffle_epi32(half, 0x4E));
  return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_shuffle_epi32(half, 0xB1)));
}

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
// Each byte times the sign of its partner.
PUNA_INLINE I32 apply_signs(I32 bytes, I32 signs) {
  return I32(_mm256_sign_epi8(__m256i(bytes), __m256i(signs)));
}

// Stops the compiler from regrouping a chain of sums, which would spill registers.
PUNA_INLINE void pin(I32& x) { asm("" : "+x"(x)); }

}  // namespace puna::cpu::PUNA_ISA
