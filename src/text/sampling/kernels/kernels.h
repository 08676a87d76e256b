#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "text/sampling/race.h"

// The vector loops over a row of logits, in which minus infinity marks a removed token. They give
// the same bits on every instruction set.
namespace puna::sampling {

using Floats = std::span<const float>;

// A kernel works on whole groups of this many values, so its output needs room for whole groups.
inline constexpr size_t kGroup = 16;
// Weights are written for this many tokens at a time, so that they stay in the L1 cache.
inline constexpr size_t kChunk = 64 * kGroup;
inline constexpr int kBins = 1024;  // of a histogram

// The count and the range of the values that are not removed.
struct Extent {
  size_t count = 0;
  float lowest = INFINITY;
  float highest = -INFINITY;
  bool is_finite = true;  // false if there is a NaN or plus infinity
};

// A softmax before it is normalised: a logit's weight is exp((logit - highest) * scale).
struct Weighing {
  double highest = 0;
  double scale = 1;  // 1 / temperature
};

// The two sums that a kernel's comment names, in that order.
struct Sums {
  double first = 0;
  double second = 0;
};

// Equal bins for a histogram, from the highest key down. The halves keep a difference finite.
struct Bins {
  float half_highest = 0;
  float per_half = 0;  // a key's bin is (half_highest - key / 2) * per_half, rounded down
};

struct Kernels {
  Extent (*extent)(Floats values);
  // The position of the first value that is above `bar`, or the size if none is.
  size_t (*first_above)(Floats values, float bar);
  // Appends `first` + the position of each value from `low` to `high`.
  void (*find_between)(Floats values, float low, float high, int first, std::vector<int>& found);
  void (*find_in_bin)(Floats keys, Bins bins, int bin, int first, std::vector<int>& found);
  // Writes the bin of each of up to kChunk keys, and returns a bit for each group with a key in
  // range. The others go to kGroup spare bins, since adding to one bin again and again is slow.
  uint64_t (*bin)(Floats keys, Bins bins, int32_t* out);

  // These copy the logits, less those that they remove. `out` may be the logits themselves.
  // `keys` has whole groups, or is null if the logits are the keys.
  void (*keep_between)(Floats logits, const float* keys, float low, float high, float* out);
  void (*keep_allowed)(Floats logits, const uint32_t* bitmask, float* out);
  // Writes -|logit - centre|, rounded to a finite float. A removed token stays removed.
  void (*nearness)(Floats logits, double centre, float* out);

  // Sums weight, and weight * log(weight). It writes the weights unless `out` is null. Their
  // relative error is under 1e-13.
  Sums (*weigh)(Floats logits, Weighing weighing, double* out);
  // Sums all weights, and those of the logits from `low` to `high`.
  Sums (*weigh_between)(Floats logits, Weighing weighing, double low, double high);
  // Sums logit - about, and its square.
  Sums (*moments)(Floats logits, double about);
  // Enters each token that may beat the race's leader. If `tokens` is null, ids count from `first`;
  // otherwise it has whole groups.
  void (*run_race)(Floats logits, const Token* tokens, Token first, Race& race);
};

// The sets of kernels that this CPU can run, from the slowest to the fastest.
std::vector<const Kernels*> available_kernels();
// The fastest, or the fastest within the instruction set that PUNA_ISA names.
const Kernels& kernels();

}  // namespace puna::sampling
