#pragma once

// The vector header for AVX-512 with VNNI. avx.h documents the functions.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kWidth = 16;
inline constexpr int kRegisters = 32;
inline constexpr ByteDot kByteDot = ByteDot::first_unsigned;

using F32 = float __attribute__((vector_size(64)));
using I32 = int32_t __attribute__((vector_size(64)));
using U32 = uint32_t __attribute__((vector_size(64)));

PUNA_INLINE F32 splat(float x) { return _mm512_set1_ps(x); }
PUNA_INLINE I32 splat(int32_t x) { return I32(_mm512_set1_epi32(x)); }
PUNA_INLINE F32 splat(Half x) { return _mm512_cvtph_ps(_mm256_set1_epi16(int16_t(x))); }
PUNA_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
PUNA_INLINE F32 sqrt(F32 x) { return _mm512_sqrt_ps(x); }
PUNA_INLINE I32 look_up(const uint8_t* table, I32 bytes) {
  const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
  return I32(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(entries), __m512i(bytes)));
}
// In place of `gather`, whose instruction is several times slower: each 16 bits become the entry
// that their lowest kBits name.
template <int kBits>
PUNA_INLINE U32 look_up_words(const uint16_t* table, U32 indices) {
  if constexpr (kBits == 6) {
    return U32(_mm512_permutex2var_epi16(_mm512_loadu_si512(table), __m512i(indices),
                                         _mm512_loadu_si512(table + 32)));
  } else {
    constexpr int kHalf = 1 << (kBits - 1);
    return U32(
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(__m512i(indices), _mm512_set1_epi16(kHalf)),
                                __m512i(look_up_words<kBits - 1>(table, indices)),
                                __m512i(look_up_words<kBits - 1>(table + kHalf, indices))));
  }
}
PUNA_INLINE U32 load_pieces(const uint8_t* from, size_t stride) {
  __m512i all = _mm512_castsi128_si512(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  all =
      _mm512_inserti32x4(all, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + stride)), 1);
  from += 2 * stride;
  all = _mm512_inserti32x4(all, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)), 2);
  return U32(
      _mm512_inserti32x4(all, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + stride)), 3));
}
PUNA_INLINE I32 round_to_int(F32 x) { return I32(_mm512_cvtps_epi32(x)); }

PUNA_INLINE F32 load(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
PUNA_INLINE F32 load(const BFloat* from) {
  return F32(U32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))))
             << 16);
}
PUNA_INLINE F32 load(const Float8* from) {
  using Words = uint16_t __attribute__((vector_size(32)));
  const Words bits =
      Words(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)))) << 7 &
      0xBF80;
  return _mm512_cvtph_ps(__m256i(bits | ((bits + 0x80) & 0x4000))) * 256;
}
PUNA_INLINE I32 load(const int8_t* from) {
  return I32(_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
PUNA_INLINE void store(Half* to, F32 x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
PUNA_INLINE void store(int8_t* to, I32 x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtsepi32_epi8(__m512i(x)));
}

PUNA_INLINE float highest_lane(F32 x) { return _mm512_reduce_max_ps(x); }
PUNA_INLINE int32_t highest_lane(I32 x) { return _mm512_reduce_max_epi32(__m512i(x)); }

// Adds to each lane the products of its four unsigned and four signed bytes.
PUNA_INLINE I32 byte_dot(I32 sums, I32 unsigned_bytes, I32 signed_bytes) {
  // With the intrinsic, GCC 12 copies the sums to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
}

}  // namespace puna::cpu::PUNA_ISA
