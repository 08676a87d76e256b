#include "text/sampling/race.h"

#include "base/portable_math.h"

namespace puna::sampling {

uint64_t scramble(uint64_t x) {
  scramble_in_place(x);
  return x;
}

uint64_t random_state(uint64_t seed, uint64_t index) {
  return scramble(seed) + (index + 1) * kGoldenStep;
}

double uniform(uint64_t seed, uint64_t index) {
  return double(scramble(random_state(seed, index)) >> 11) * 0x1p-53;
}

void Race::enter(Token entrant, float logit) {
  const double weight = portable::exp((logit - highest) * scale);
  const double fraction = uniform(key, entrant);
  if (fraction >= soonest * weight) return;  // it cannot win, as -log(1 - x) >= x
  const double time = -portable::log(1 - fraction) / weight;
  if (time >= soonest) return;
  soonest = time;
  token = entrant;
}

}  // namespace puna::sampling
