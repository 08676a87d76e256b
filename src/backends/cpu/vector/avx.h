#pragma once

// A vector header is all that the kernels need beyond the compiler's vector operators. This is the
// part that AVX2 has with and without VNNI.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kWidth = 8;
inline constexpr int kRegisters = 16;
// Whether to use what AMD's cores have from Zen 4 on, with AVX-512: `bfloat_dot` at the rate of an
// FMA, and two vector adders that multiplications leave idle.
inline constexpr bool kIsZen = false;

using F32 = float __attribute__((vector_size(32)));
using I32 = int32_t __attribute__((vector_size(32)));
using U32 = uint32_t __attribute__((vector_size(32)));

PUNA_INLINE F32 splat(float x) { return _mm256_set1_ps(x); }
PUNA_INLINE I32 splat(int32_t x) { return I32(_mm256_set1_epi32(x)); }
PUNA_INLINE F32 splat(Half x) { return _mm256_cvtph_ps(_mm_set1_epi16(int16_t(x))); }
PUNA_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
PUNA_INLINE F32 sqrt(F32 x) { return _mm256_sqrt_ps(x); }
// Each byte, from 0 to 15, becomes its entry in the table.
PUNA_INLINE I32 look_up(const uint8_t* table, I32 bytes) {
  const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
  return I32(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), __m256i(bytes)));
}
// The entries that the low or the high 16 bits of each lane name. The gather instruction is slower
// than this on AMD's cores, and on Intel's that have the microcode against Downfall.
PUNA_INLINE U32 gather(const uint32_t* table, const U32* pairs, int half) {
  asm("" : "+r"(pairs) : "m"(*pairs));  // or the compiler extracts them from a register
  const auto* indices = reinterpret_cast<const uint8_t*>(pairs) + 2 * half;
  __m256 lanes[kWidth];
  PUNA_UNROLL
  for (size_t i = 0; i < kWidth; ++i) {
    lanes[i] = _mm256_broadcast_ss(reinterpret_cast<const float*>(table) +
                                   load_unaligned<uint16_t>(indices + 4 * i));
  }
  const __m256 low = _mm256_blend_ps(_mm256_blend_ps(lanes[0], lanes[1], 0x02),
                                     _mm256_blend_ps(lanes[2], lanes[3], 0x08), 0x0C);
  const __m256 high = _mm256_blend_ps(_mm256_blend_ps(lanes[4], lanes[5], 0x20),
                                      _mm256_blend_ps(lanes[6], lanes[7], 0x80), 0xC0);
  return U32(_mm256_blend_ps(low, high, 0xF0));
}
// Each four lanes take 16 bytes, `stride` after those of the four before.
PUNA_INLINE U32 load_pieces(const uint8_t* from, size_t stride) {
  return U32(_mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(from + stride),
                                 reinterpret_cast<const __m128i*>(from)));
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
// E4M3 bits, moved into an F16, give a value 256 times too small. Only for a NaN does the sum carry
// to the top of the exponent.
PUNA_INLINE F32 load(const Float8* from) {
  using Words = uint16_t __attribute__((vector_size(16)));
  const Words bits = Words(_mm_cvtepi8_epi16(_mm_loadu_si64(from))) << 7 & 0xBF80;
  return _mm256_cvtph_ps(__m128i(bits | ((bits + 0x80) & 0x4000))) * 256;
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

}  // namespace puna::cpu::PUNA_ISA
