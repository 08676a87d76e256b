#pragma once

#include "backends/cpu/kernels/basics.h"

// Quantized activations, and their exact integer sums with a group of levels, which are unsigned.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kIntegerSlab = 512;
inline constexpr int kSlabChunks = kIntegerSlab / kChunk;

// With AVX-512, a chunk of a whole panel fits the registers, and the tokens stream past it. So a
// slab of activations is one chunk.
inline constexpr bool kStreamsTokens = kWidth == 16;
inline constexpr int kActivationChunks = kStreamsTokens ? 1 : kSlabChunks;

// An integer below 2^22 that is added to this float's bits adds to its value.
inline constexpr float kIntegerCarrier = 0x1.8p23F;

enum class Method {
  // With a byte dot product.
  bytes,
  centred_bytes,  // if the instruction takes signed bytes, and levels are too high for those
  // With products that are summed in pairs, to 16 bits.
  pairs,    // a whole group adds up there. The sums may wrap on the way, but they end in range
  widened,  // each pair goes on to 32 bits
  // Two high levels could saturate a pair. So its activations get opposite signs, and the level
  // that meets a negated one is inverted: level * x = (255 - level) * -x + 255 * x.
  flipped,
};

// All that a tile of unpacked weights needs to know of their coding.
struct Dot {
  Method method;
  int group;
  bool has_minimum;
  bool is_seeded;     // a sum starts from a seed that takes off the centre, at no cost in the loop
  bool is_corrected;  // the centre is not the zero point, and the difference is added afterwards
  int largest_code;
  // How many of a group's pairs of quads take one product and not two; see integer_stream.h.
  int merged_pairs;

  constexpr int headroom() const { return 128 - largest_code; }
};

constexpr bool fits_pairs(const Coding& coding, int centre) {
  return coding.group / 2 * std::max(centre, coding.highest_level() - centre) * 127 <= INT16_MAX;
}

constexpr Method method_of(const Coding& coding) {
  const int highest = coding.highest_level();
  if (kByteDot == ByteDot::none) {
    if (fits_pairs(coding, (highest + 1) / 2)) return Method::pairs;
    return highest <= INT8_MAX ? Method::widened : Method::flipped;
  }
  return kByteDot == ByteDot::both_signed && highest > INT8_MAX ? Method::centred_bytes
                                                                : Method::bytes;
}

constexpr int centre_of(const Coding& coding) {
  const bool is_moved = method_of(coding) == Method::pairs && !fits_pairs(coding, coding.zero);
  return is_moved ? (coding.highest_level() + 1) / 2 : coding.zero;
}

constexpr Dot dot_of(const Coding& coding) {
  const Method method = method_of(coding);
  const int largest = largest_code(coding);
  // With three of four pairs merged, adders and multipliers are about equally busy.
  const int pairs = coding.group == kChunk ? 3 : 2;
  return {method,
          coding.group,
          coding.has_minimum,
          method != Method::centred_bytes && centre_of(coding) != 0,
          centre_of(coding) != coding.zero,
          largest,
          kIsZen && coding.highest_level() + 2 * largest <= UINT8_MAX ? pairs : 0};
}

template <Dot kDot>
struct ActivationChunk {
  static_assert(!kDot.is_corrected || kDot.group == kChunk);

  // With Method::flipped, the codes are followed by the masks that invert their levels.
  int8_t codes[kDot.method == Method::flipped ? 2 * kChunk : kChunk];
  float scale;
  // With merged pairs, what each group's sum holds beyond its value, as a float's bits.
  int32_t corrections[kDot.merged_pairs > 0 ? kChunk / kDot.group : 1];
  struct {
    int32_t seed;
    float sum;
  } groups[kChunk / kDot.group];

  PUNA_INLINE I32 quad(int index) const {
    return splat(load_unaligned<int32_t>(codes + 4 * index));
  }

  PUNA_INLINE I32 start(int group) const {
    return kDot.is_seeded ? splat(groups[group].seed) : I32{};
  }

  // A template, so that only this instruction set's branches are compiled.
  template <class Vector, size_t kVectors>
  PUNA_INLINE void add(int index, const Vector (&levels)[kVectors],
                       Vector (&sums)[kVectors]) const {
    const Vector four = quad(index);
    Vector flips{};
    if constexpr (kDot.method == Method::flipped) flips = quad(kChunk / 4 + index);
    PUNA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      if constexpr (kByteDot != ByteDot::none) {
        sums[v] = byte_dot(sums[v], levels[v], four);
      } else {
        const Vector products = pair_dot(levels[v] ^ flips, four);
        sums[v] = kDot.method == Method::pairs ? add_pairs(sums[v], products)
                                               : sums[v] + join_pairs(products);
        pin(sums[v]);
      }
    }
  }

  template <class Vector>
  PUNA_INLINE F32 total(Vector sum) const {
    if constexpr (kDot.method == Method::pairs) sum = join_pairs(sum);
    return to_float(kDot.is_corrected ? sum + corrections[0] : sum);
  }
};

}  // namespace puna::cpu::PUNA_ISA
