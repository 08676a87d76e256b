#pragma once

// The vector header for Arm's NEON with the dot product. avx.h documents the functions.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kWidth = 4;
inline constexpr int kRegisters = 32;
inline constexpr bool kIsZen = false;
inline constexpr ByteDot kByteDot = ByteDot::both_signed;

using F32 = float32x4_t;
using I32 = int32x4_t;
using U32 = uint32x4_t;

PUNA_INLINE F32 splat(float x) { return vdupq_n_f32(x); }
PUNA_INLINE I32 splat(int32_t x) { return vdupq_n_s32(x); }
PUNA_INLINE F32 splat(Half x) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(uint16_t(x))));
}
PUNA_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
PUNA_INLINE F32 sqrt(F32 x) { return vsqrtq_f32(x); }
PUNA_INLINE I32 look_up(const uint8_t* table, I32 bytes) {
  return I32(vqtbl1q_u8(vld1q_u8(table), uint8x16_t(bytes)));
}
PUNA_INLINE U32 gather(const uint32_t* table, const U32* pairs, int half) {
  const auto entry = [&](int lane) { return table[uint16_t((*pairs)[lane] >> 16 * half)]; };
  return U32{entry(0), entry(1), entry(2), entry(3)};
}
PUNA_INLINE U32 load_pieces(const uint8_t* from, size_t /*stride*/) { return U32(vld1q_u8(from)); }
PUNA_INLINE I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }

PUNA_INLINE F32 load(const Half* from) { return vcvt_f32_f16(load_unaligned<float16x4_t>(from)); }
PUNA_INLINE F32 load(const BFloat* from) {
  return F32(vshll_n_u16(load_unaligned<uint16x4_t>(from), 16));
}
PUNA_INLINE int16x4_t load_words(const void* bytes) {
  return vget_low_s16(vmovl_s8(int8x8_t(vdup_n_u32(load_unaligned<uint32_t>(bytes)))));
}
PUNA_INLINE F32 load(const Float8* from) {
  const uint16x4_t bits = uint16x4_t(load_words(from)) << 7 & 0xBF80;
  return vcvt_f32_f16(float16x4_t(bits | ((bits + 0x80) & 0x4000))) * 256;
}
PUNA_INLINE I32 load(const int8_t* from) { return vmovl_s16(load_words(from)); }
PUNA_INLINE void store(Half* to, F32 x) { store_unaligned(to, vcvt_f16_f32(x)); }
PUNA_INLINE void store(int8_t* to, I32 x) {
  const int16x4_t words = vqmovn_s32(x);
  store_unaligned(to, vget_lane_u32(uint32x2_t(vqmovn_s16(vcombine_s16(words, words))), 0));
}

PUNA_INLINE float highest_lane(F32 x) { return vmaxvq_f32(x); }
PUNA_INLINE int32_t highest_lane(I32 x) { return vmaxvq_s32(x); }

// Adds to each lane the products of its two sets of four signed bytes.
PUNA_INLINE I32 byte_dot(I32 sums, I32 a, I32 b) {
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_s32(sums, int8x16_t(a), int8x16_t(b));
#else
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
#endif
}

}  // namespace puna::cpu::PUNA_ISA
