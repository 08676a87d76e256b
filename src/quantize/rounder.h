#pragma once

#include <memory>
#include <vector>

#include "quant/format.h"

namespace puna {

// A rounder works on this many weights of a row at a time: a whole number of blocks of any format.
inline constexpr int kStretch = 256;

// Chooses an integer format's scales, and then its codes, for the least weighted squared error. Any
// thread may use it. Values must be finite and within kLargestWeight, and weights positive.
class Rounder {
 public:
  static constexpr float kLargestWeight = 1e9F;
  // What a value of the usual size adds to its importance.
  static constexpr float kLargeWeightBonus = 0.3F;

  virtual ~Rounder() = default;

  // How many neighbouring values are rounded together.
  virtual int unit() const = 0;
  // Sets the scales of the blocks of one stretch. `importance` may be null.
  virtual void fit(const float* values, const float* importance, Block* blocks) const = 0;
  // Then sets all their codes.
  virtual void round_stretch(const float* values, const float* importance, Block* blocks) const = 0;
  // Or sets the codes from `at` on, of whole units within one group, and tells what they decode to.
  virtual void round(const float* values, const float* weights, int at, int count, Block& block,
                     float* decoded) const = 0;
};

std::unique_ptr<Rounder> make_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_avx2_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_grid_rounder(const Format& format);

// Never an infinity.
Half to_finite_half(float value);

}  // namespace puna
