#pragma once

#include "text/sampling/kernels/lanes.h"

// The kernels that kernels.h describes. It is included once for each instruction set.
namespace puna::sampling::PUNA_ISA {

// Adding this leaves the nearest whole number in the low bits.
inline constexpr double kRounder = 0x1.8p52;
// 2 to this power counts as 0.
inline constexpr double kLeastExponent = -1023;

// 2^n, for `rounded` = n + kRounder.
inline F64 whole_power_of_two(F64 rounded) { return F64((U64(rounded) + 1023) << 52); }

// 2^x, for x from kLeastExponent to 0, by Estrin's scheme, which has shorter chains than Horner's.
inline F64 power_of_two(F64 x) {
  // 1 + r * p(r), where p meets (2^r - 1) / r at the nine Chebyshev nodes from -0.5 to 0.5.
  constexpr double c[] = {1.0,
                          0.6931471805599453,
                          0.2402265069581299,
                          0.05550410866476082,
                          0.009618129159402558,
                          0.0013333558178986627,
                          0.00015403455852453838,
                          1.5252686876393043e-05,
                          1.3255224878668817e-06,
                          1.0203115707778471e-07};
  const F64 rounded = x + kRounder;
  const F64 r = x - (rounded - kRounder);
  const F64 r2 = r * r;
  const F64 r4 = r2 * r2;
  const F64 low = (c[0] + c[1] * r) + (c[2] + c[3] * r) * r2;
  const F64 middle = (c[4] + c[5] * r) + (c[6] + c[7] * r) * r2;
  return (low + (middle + (c[8] + c[9] * r) * r4) * r4) * whole_power_of_two(rounded);
}

// The exponent of 2 in a logit's weight.
inline F64 exponent_of(F64 logits, Weighing weighing, double least = kLeastExponent) {
  return higher((logits - weighing.highest) * (weighing.scale * std::numbers::log2e), splat(least));
}

// A key's bin, with its fraction. It is above kBins, and may be infinite, for a key out of range.
inline F32 place_in(Bins bins, F32 keys) {
  return (bins.half_highest - keys * 0.5F) * bins.per_half;
}

inline void append_lanes(uint32_t lanes, size_t first, std::vector<int>& found) {
  for (; lanes != 0; lanes &= lanes - 1) found.push_back(int(first) + std::countr_zero(lanes));
}

inline Extent extent(Floats values) {
  F32 lowest = splat(INFINITY);
  F32 highest = splat(-INFINITY);
  I32 present = {};
  I32 numbers = {};
  for_each_vector<kFloats>(values, [&](const float* from, size_t /*at*/, size_t /*lane*/) {
    const F32 x = load<F32>(from);
    const F32 unless_removed = x > -INFINITY ? x : splat(INFINITY);
    lowest = lowest < unless_removed ? lowest : unless_removed;
    highest = highest > x ? highest : x;
    present = x != -INFINITY ? present + 1 : present;
    numbers = unless_removed < INFINITY ? numbers + 1 : numbers;
  });
  Extent all;
  for (size_t lane = 0; lane < kFloats; ++lane) {
    all.count += present[lane];
    // Adding 0 turns -0 into 0, since which of the two a lane holds depends on the width.
    all.lowest = std::min(all.lowest, lowest[lane] + 0.0F);
    all.highest = std::max(all.highest, highest[lane] + 0.0F);
    all.is_finite = all.is_finite && numbers[lane] == present[lane];
  }
  return all;
}

inline size_t first_above(Floats values, float bar) {
  size_t at = 0;
  for (; at + kFloats <= values.size(); at += kFloats) {
    const uint32_t lanes = lanes_below(splat(bar), load<F32>(&values[at]));
    if (lanes != 0) return at + std::countr_zero(lanes);
  }
  while (at < values.size() && !(values[at] > bar)) ++at;
  return at;
}

inline void find_between(Floats values, float low, float high, int first, std::vector<int>& found) {
  const F32 below = splat(std::nextafter(low, -INFINITY));
  const F32 above = splat(std::nextafter(high, INFINITY));
  for_each_vector<kFloats>(values, [&](const float* from, size_t at, size_t /*lane*/) {
    const F32 x = load<F32>(from);
    append_lanes(lanes_below(below, x) & lanes_below(x, above), first + at, found);
  });
}

inline void find_in_bin(Floats keys, Bins bins, int bin, int first, std::vector<int>& found) {
  const F32 below = splat(bin == 0 ? -1 : std::nextafter(float(bin), 0.0F));
  const F32 above = splat(float(bin + 1));
  for_each_vector<kFloats>(keys, [&](const float* from, size_t at, size_t /*lane*/) {
    const F32 place = place_in(bins, load<F32>(from));
    append_lanes(lanes_below(below, place) & lanes_below(place, above), first + at, found);
  });
}

inline uint64_t bin(Floats keys, Bins bins, int32_t* out) {
  uint64_t groups = 0;
  for_each_vector<kFloats>(keys, [&](const float* from, size_t at, size_t lane) {
    const F32 place = place_in(bins, load<F32>(from));
    const F32 spare = __builtin_convertvector(lane_numbers() + int(kBins + lane), F32);
    store(out + at, __builtin_convertvector(place < float(kBins) ? place : spare, I32));
    groups |= uint64_t(lanes_below(place, splat(float(kBins))) != 0) << at / kGroup;
  });
  return groups;
}

inline void keep_between(Floats logits, const float* keys, float low, float high, float* out) {
  for_each_vector<kFloats>(logits, [&](const float* from, size_t at, size_t /*lane*/) {
    const F32 logit = load<F32>(from);
    const F32 key = keys != nullptr ? load<F32>(keys + at) : logit;
    const F32 unless_low = key >= low ? logit : splat(-INFINITY);
    store(out + at, key <= high ? unless_low : splat(-INFINITY));
  });
}

inline void keep_allowed(Floats logits, const uint32_t* bitmask, float* out) {
  const I32 lane_bits = 1 << lane_numbers();
  for_each_vector<kFloats>(logits, [&](const float* from, size_t at, size_t /*lane*/) {
    const I32 allowed = lane_bits & int32_t(bitmask[at / 32] >> at % 32);
    store(out + at, allowed != 0 ? load<F32>(from) : splat(-INFINITY));
  });
}

inline void nearness(Floats logits, double centre, float* out) {
  for_each_vector<kDoubles>(logits, [&](const float* from, size_t at, size_t /*lane*/) {
    const F64 gap = widen(from) - centre;
    const F64 key = gap > -HUGE_VAL ? higher(-higher(gap, -gap), splat(-double(FLT_MAX))) : gap;
    store(out + at, __builtin_convertvector(key, ShortF32));
  });
}

inline Sums weigh(Floats logits, Weighing weighing, double* out) {
  LaneSum weights;
  LaneSum products;
  for_each_vector<kDoubles>(logits, [&](const float* from, size_t at, size_t lane) {
    const F64 exponent = exponent_of(widen(from), weighing);
    const F64 weight = power_of_two(exponent);
    weights.add(lane, weight);
    products.add(lane, weight * exponent);
    if (out != nullptr) store(out + at, weight);
  });
  return {weights.total(), products.total() * std::numbers::ln2};
}

inline Sums weigh_between(Floats logits, Weighing weighing, double low, double high) {
  LaneSum all;
  LaneSum between;
  for_each_vector<kDoubles>(logits, [&](const float* from, size_t /*at*/, size_t lane) {
    const F64 logit = widen(from);
    const F64 weight = power_of_two(exponent_of(logit, weighing));
    const F64 unless_low = logit >= low ? weight : F64{};
    all.add(lane, weight);
    between.add(lane, logit <= high ? unless_low : F64{});
  });
  return {all.total(), between.total()};
}

inline Sums moments(Floats logits, double about) {
  LaneSum gaps;
  LaneSum squares;
  for_each_vector<kDoubles>(logits, [&](const float* from, size_t /*at*/, size_t lane) {
    const F64 x = widen(from);
    const F64 gap = x > -HUGE_VAL ? x - about : F64{};
    gaps.add(lane, gap);
    squares.add(lane, gap * gap);
  });
  return {gaps.total(), squares.total()};
}

// A token can lead only if its random fraction is under `soonest` times its weight. Nearly all fail
// that even with the weight rounded up to a power of two, and so need no exponential.
inline void run_race(Floats logits, const Token* tokens, Token first, Race& race) {
  const Weighing weighing{race.highest, race.scale};
  U64 states = {};
  for (size_t lane = 0; lane < kDoubles; ++lane)
    states[lane] = random_state(race.key, first + lane);
  const uint64_t state_of_zero = random_state(race.key, 0);
  for_each_vector<kDoubles>(logits, [&](const float* from, size_t at, size_t /*lane*/) {
    U64 bits = states;
    states += kDoubles * kGoldenStep;
    if (tokens != nullptr) {
      bits =
          state_of_zero + __builtin_convertvector(load<ShortU32>(tokens + at), U64) * kGoldenStep;
    }
    scramble_in_place(bits);
    const F64 fraction = F64(bits >> 12 | U64(splat(1.0))) - 1.0;
    const F64 exponent = exponent_of(widen(from), weighing, kLeastExponent - 1);
    const F64 bound = whole_power_of_two(exponent + (kRounder + 1)) * race.soonest;
    for (uint32_t lanes = lanes_below(fraction, bound); lanes != 0; lanes &= lanes - 1) {
      const size_t lane = std::countr_zero(lanes);
      race.enter(tokens != nullptr ? tokens[at + lane] : Token(first + at + lane), from[lane]);
    }
  });
}

extern const Kernels kKernels;
// NOLINTNEXTLINE(misc-definitions-in-headers): the namespace is that of one source file
const Kernels kKernels = {
    .extent = extent,
    .first_above = first_above,
    .find_between = find_between,
    .find_in_bin = find_in_bin,
    .bin = bin,
    .keep_between = keep_between,
    .keep_allowed = keep_allowed,
    .nearness = nearness,
    .weigh = weigh,
    .weigh_between = weigh_between,
    .moments = moments,
    .run_race = run_race,
};

}  // namespace puna::sampling::PUNA_ISA
