#pragma once

// The vector header in plain loops, from Intel's descriptions of the instructions. With it, any
// machine runs the kernels as they are tiled and summed for PUNA_ISA. The includer defines kWidth,
// kRegisters, kIsZen and kByteDot.
namespace puna::cpu::PUNA_ISA {

using F32 = float __attribute__((vector_size(4 * kWidth)));
using I32 = int32_t __attribute__((vector_size(4 * kWidth)));
using U32 = uint32_t __attribute__((vector_size(4 * kWidth)));

template <class Vector, class Lane>
Vector each_lane(Lane lane) {
  Vector result{};
  for (int i = 0; i < kWidth; ++i) result[i] = lane(i);
  return result;
}

inline F32 splat(float x) {
  return each_lane<F32>([&](int) { return x; });
}
inline I32 splat(int32_t x) {
  return each_lane<I32>([&](int) { return x; });
}
inline F32 splat(Half x) { return splat(widen(x)); }
inline F32 fma(F32 a, F32 b, F32 c) {
  return each_lane<F32>([&](int i) { return std::fma(a[i], b[i], c[i]); });
}
inline F32 sqrt(F32 x) {
  return each_lane<F32>([&](int i) { return std::sqrt(x[i]); });
}
inline I32 look_up(const uint8_t* table, I32 bytes) {
  return each_lane<I32>([&](int i) {
    uint32_t lane = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      lane |= uint32_t{table[bytes[i] >> shift & 15]} << shift;
    }
    return int32_t(lane);
  });
}
inline U32 gather(const uint32_t* table, const U32* pairs, int half) {
  return each_lane<U32>([&](int i) { return table[(*pairs)[i] >> 16 * half & 0xFFFF]; });
}
template <int kBits>
U32 look_up_words(const uint16_t* table, U32 indices) {
  const auto entry = [&](uint32_t index) { return uint32_t{table[index % (1 << kBits)]}; };
  return each_lane<U32>([&](int i) { return entry(indices[i]) | entry(indices[i] >> 16) << 16; });
}
inline U32 load_pieces(const uint8_t* from, size_t stride) {
  return each_lane<U32>(
      [&](size_t i) { return load_unaligned<uint32_t>(from + i / 4 * stride + i % 4 * 4); });
}
inline I32 round_to_int(F32 x) {
  return each_lane<I32>(
      [&](int i) { return std::abs(x[i]) < 0x1p31F ? int32_t(std::nearbyint(x[i])) : INT32_MIN; });
}

template <class Element>
requires std::is_enum_v<Element> F32 load(const Element* from) {
  return each_lane<F32>([&](int i) { return widen(from[i]); });
}
inline I32 load(const int8_t* from) {
  return each_lane<I32>([&](int i) { return from[i]; });
}
inline void store(Half* to, F32 x) {
  for (int i = 0; i < kWidth; ++i) to[i] = to_half(x[i]);
}
inline void store(int8_t* to, I32 x) {
  for (int i = 0; i < kWidth; ++i) to[i] = int8_t(std::clamp(int32_t{x[i]}, -128, 127));
}

template <class Vector>
auto highest_lane(Vector x) {
  auto highest = x[0];
  for (int i = 1; i < kWidth; ++i) highest = x[i] > highest ? x[i] : highest;
  return highest;
}

inline int32_t two_products(int32_t unsigned_bytes, int32_t signed_bytes) {
  return uint8_t(unsigned_bytes) * int8_t(signed_bytes) +
         uint8_t(unsigned_bytes >> 8) * int8_t(signed_bytes >> 8);
}
inline int32_t pair_of(int32_t low, int32_t high) {
  return int32_t(uint16_t(low) | uint32_t(high) << 16);
}

inline I32 byte_dot(I32 sums, I32 a, I32 b) {
  return each_lane<I32>([&](int i) {
    return sums[i] + two_products(a[i], b[i]) + two_products(a[i] >> 16, b[i] >> 16);
  });
}
inline F32 bfloat_dot(F32 sums, F32 a, F32 b) {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 * x : x; };
  return each_lane<F32>([&](int i) {
    float sum = flushed(sums[i]);
    for (const int shift : {16, 0}) {
      sum = flushed(std::fma(flushed(widen(BFloat(U32(a)[i] >> shift))),
                             flushed(widen(BFloat(U32(b)[i] >> shift))), sum));
    }
    return sum;
  });
}
inline I32 pair_dot(I32 a, I32 b) {
  const auto saturated = [](int32_t sum) { return std::clamp(sum, -32768, 32767); };
  return each_lane<I32>([&](int i) {
    return pair_of(saturated(two_products(a[i], b[i])),
                   saturated(two_products(a[i] >> 16, b[i] >> 16)));
  });
}
inline I32 add_pairs(I32 a, I32 b) {
  return each_lane<I32>(
      [&](int i) { return pair_of(int16_t(a[i]) + int16_t(b[i]), (a[i] >> 16) + (b[i] >> 16)); });
}
inline I32 join_pairs(I32 x) {
  return each_lane<I32>([&](int i) { return int16_t(x[i]) + (x[i] >> 16); });
}
inline void pin(I32& /*x*/) {}

}  // namespace puna::cpu::PUNA_ISA
