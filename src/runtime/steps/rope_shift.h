#pragma once

#include "plan/plan.h"

namespace puna::steps {

// The RoPE rotation that moves one layer's cached keys by `delta` positions, for a context shift.
class RopeShift {
 public:
  RopeShift() = default;
  // `first` is the first column of a key that RoPE applies to.
  RopeShift(const HostInput& angles, int width, RopeStyle style, int first, int delta,
            bool is_long);

  // Rotates a key in place, in the KV cache's format.
  void apply(const CacheShape& shape, uint8_t* key);

 private:
  RopeStyle style_ = RopeStyle::pairs;
  int first_ = 0;
  std::vector<float> cosines_;
  std::vector<float> sines_;
  std::vector<float> decoded_;
};

// One for each of the plan's caches. Empty if the cache depends on positions by more than RoPE.
std::optional<std::vector<RopeShift>> rope_shifts(const Plan& plan, int delta, bool is_long);

}  // namespace puna::steps
