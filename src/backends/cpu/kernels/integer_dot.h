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

  PUNA_INLINE I32 quad(int index) const { return splat(load_unaligned<int32_t>(codes + 4 * index)); }

  PUNA_INLINE I32 start(int group) const {
    return kDot.is_seeded ? splat(groups[group].seed) : I32{};
  }

  // A template, so that only this instruction set's branches are compiled.
  template <class Vector, size_t kVectors>
  PUNA_INLINE void add(int index, const Vector (&levels)[kVectors], Vector (&sums)[kVectors]) const {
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
  const float scale = std::bit_cast<float>(highest_lane(magnitudes)) / float(kDot.largest_code);
  const bool usable = scale >= kSmallestScale && scale < INFINITY;
  const F32 inverse = splat(1 / scale);
  out.scale = scale;
  PUNA_UNROLL
  for (int group = 0; group < kChunk / kDot.group; ++group) {
    I32 sums{};
    I32 flipped_sums{};
    I32 excess{};
    PUNA_UNROLL
    for (int v = group * kGroupVectors; v < (group + 1) * kGroupVectors; ++v) {
      I32 codes = usable ? round_to_int(load(x + v * kWidth) * inverse) : I32{};
      sums += codes;
      if constexpr (kDot.merged_pairs > 0) {
        const I32 columns = lane_numbers() + v % kGroupVectors * kWidth;
        const I32 factors = (columns & 4) == 0 ? swap_lanes<4>(codes) - kDot.headroom()
                                               : splat(kDot.largest_code);
        excess += codes * ((columns < 8 * kDot.merged_pairs ? factors : I32{}) + zero);
      }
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
    if (kDot.is_corrected) out.corrections[0] = (centre - zero) * sum_lanes(sums);
    if constexpr (kDot.merged_pairs > 0) {
      out.corrections[group] = std::bit_cast<int32_t>(kIntegerCarrier) + sum_lanes(excess);
    }
    if (kDot.has_minimum) out.groups[group].sum = scale * float(sum_lanes(sums));
  }
}

template <Dot kDot, int kCentre, int kZero>
void prepare_integers(const float* row, int columns, Activations out) {
  for (size_t chunk = 0; chunk < size_t(columns) / kChunk; ++chunk) {
    uint8_t* const slab = out.data + chunk / kActivationChunks * out.slab_stride;
    quantize_chunk(row + chunk * kChunk, kCentre, kZero,
                   reinterpret_cast<ActivationChunk<kDot>*>(slab)[chunk % kActivationChunks]);
  }
}

}  // namespace puna::cpu::PUNA_ISA
