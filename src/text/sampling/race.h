#pragma once

#include <cfloat>
#include <cstdint>

#include "base/token.h"

namespace puna::sampling {

inline constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;

// The output function of SplitMix64 (Steele, Lea and Flood, 2014), for a number or a vector.
template <class Words>
[[gnu::always_inline]] inline void scramble_in_place(Words& x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  x ^= x >> 31;
}
uint64_t scramble(uint64_t x);
// SplitMix64's state for the random number at `index` of a seed's stream.
uint64_t random_state(uint64_t seed, uint64_t index);
// That random number, from 0 up to 1.
double uniform(uint64_t seed, uint64_t index);

// An exponential race (the Gumbel-max trick): each token draws a waiting time with its weight as
// the rate, and the shortest wins. So with one seed, two models that nearly agree nearly always
// draw the same token, which keeps draft tokens acceptable.
struct Race {
  uint64_t key = 0;  // the seed of the tokens' random numbers
  double highest = 0;
  double scale = 1;  // a token's weight is exp((logit - highest) * scale)

  // The leader so far.
  double soonest = DBL_MAX;
  Token token = 0;

  void enter(Token entrant, float logit);
};

}  // namespace puna::sampling
