#pragma once

#include "plan/plan.h"

namespace puna::steps {

// What moving a token by some positions does to its keys in one cache.
class KeyTurn {
 public:
  KeyTurn() = default;
  // `first` is the first column of a key that `rope` turns.
  KeyTurn(const HostInput& angles, int width, RopeStyle style, int first, int delta, bool is_long);

  // In the cache's own format.
  void apply(const CacheShape& shape, uint8_t* key);

 private:
  RopeStyle style_ = RopeStyle::pairs;
  int first_ = 0;
  std::vector<float> cosines_;
  std::vector<float> sines_;
  std::vector<float> decoded_;
};

// One for each of the plan's caches. Empty if positions reach the cache in some other way.
std::optional<std::vector<KeyTurn>> key_turns(const Plan& plan, int delta, bool is_long);

}  // namespace puna::steps
