#pragma once

#include "backends/cpu/kernels/basics.h"

// Quantized activations, and their exact integer sums with a group of levels, which are unsigned.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kIntegerSlab = 512;
inline constexpr int kSlabChunks = kIntegerSlab / kChunk;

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
  return {method, coding.group, coding.has_minimum,
          method != Method::centred_bytes && centre_of(coding) != 0,
          centre_of(coding) != coding.zero};
}

template <Dot kDot>
struct ActivationChunk {
  static_assert(!kDot.is_corrected || kDot.group == kChunk);

  // With Method::flipped, the codes are followed by the masks that invert their levels.
  int8_t codes[kDot.method == Method::flipped ? 2 * kChunk : kChunk];
  float scale;
  int32_t correction;
  struct {
    int32_t seed;
    float sum;
  } groups[kChunk / kDot.group];

  PUNA_INLINE I32 start(int group) const {
    return kDot.is_seeded ? splat(groups[group].seed) : I32{};
  }

  // A template, so that only this instruction set's branches are compiled.
  template <class Vector, size_t kVectors>
  PUNA_INLINE void add(int quad, const Vector (&levels)[kVectors], Vector (&sums)[kVectors]) const {
    const Vector four = splat(load_unaligned<int32_t>(codes + 4 * quad));
    Vector flips{};
    if constexpr (kDot.method == Method::flipped) {
      flips = splat(load_unaligned<int32_t>(codes + kChunk + 4 * quad));
    }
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
    return to_float(kDot.is_corrected ? sum + correction : sum);
  }
};

// `codes` is a group's activations, added lane by lane. The second of a lane's sums takes the last
// two of every four, and one reduction finds both.
PUNA_INLINE int32_t seed_in_pairs(I32 codes, int centre) {
  const int32_t both = sum_lanes(I32(U32(codes) << U32((lane_numbers() & 2) * 8)));
  const auto first = int16_t(both);
  const int32_t second = (both - first) >> 16;
  return int32_t(uint16_t(-centre * first) | uint32_t(-centre * second) << 16);
}

template <Dot kDot>
PUNA_INLINE void quantize_chunk(const float* x, int centre, int zero, ActivationChunk<kDot>& out) {
  constexpr int kVectors = kChunk / kWidth;
  constexpr int kGroupVectors = kDot.group / kWidth;
  I32 magnitudes{};
  PUNA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const I32 bits = I32(load(x + v * kWidth)) & INT32_MAX;
    magnitudes = bits > magnitudes ? bits : magnitudes;
  }
  const float scale = std::bit_cast<float>(highest_lane(magnitudes)) / kLargestCode;
  const bool usable = scale >= kSmallestScale && scale < INFINITY;
  const F32 inverse = splat(1 / scale);
  out.scale = scale;
  PUNA_UNROLL
  for (int group = 0; group < kChunk / kDot.group; ++group) {
    I32 sums{};
    I32 flipped_sums{};
    PUNA_UNROLL
    for (int v = group * kGroupVectors; v < (group + 1) * kGroupVectors; ++v) {
      I32 codes = usable ? round_to_int(load(x + v * kWidth) * inverse) : I32{};
      sums += codes;
      if constexpr (kDot.method == Method::flipped) {
        const I32 flips = (codes < 0) ^ -(lane_numbers() & 1);
        store(out.codes + kChunk + v * kWidth, flips);
        flipped_sums += codes & flips;
        codes = (codes ^ flips) - flips;
      }
      store(out.codes + v * kWidth, codes);
    }
    if (kDot.is_seeded) {
      out.groups[group].seed = kDot.method == Method::pairs
                                   ? seed_in_pairs(sums, centre)
                                   : sum_lanes(255 * flipped_sums - centre * sums);
    }
    if (kDot.is_corrected) out.correction = (centre - zero) * sum_lanes(sums);
    if (kDot.has_minimum) out.groups[group].sum = scale * float(sum_lanes(sums));
  }
}

template <Dot kDot, int kCentre, int kZero>
void prepare_integers(const float* row, int columns, Activations out) {
  for (int start = 0; start < columns; start += kIntegerSlab, out.data += out.slab_stride) {
    auto* chunks = reinterpret_cast<ActivationChunk<kDot>*>(out.data);
    const int end = std::min(columns, start + kIntegerSlab);
    for (int at = start; at < end; at += kChunk)
      quantize_chunk(row + at, kCentre, kZero, *chunks++);
  }
}

}  // namespace puna::cpu::PUNA_ISA
