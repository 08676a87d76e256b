#pragma once

#include <memory>
#include <vector>

#include "weights/quant/format.h"

namespace puna {

// A rounder works on this many weights of a row at a time: a whole number of blocks of any format.
inline constexpr int kStretch = 256;

// The same group of weights in each of a few rows, side by side as one stretch.
struct GroupOfRows {
  int index;  // in its block
  int rows;
  float values[kStretch];
  float importance[kStretch];
  Block* blocks[kStretch / 16];
};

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
  // Sets the scales and codes of the blocks of one stretch. `importance` may be null.
  virtual void round_stretch(const float* values, const float* importance, Block* blocks) const = 0;

  // Or, in steps between which the values may move a little: first what a block's groups share,
  virtual void fit_shared(const float* values, const float* importance, Block* blocks) const = 0;
  // then a group's own scale,
  virtual void fit_group(const GroupOfRows& group) const = 0;
  // and then the codes from `at` on, of whole units within it. It tells what they decode to.
  virtual void round(const float* values, const float* weights, int at, int count, Block& block,
                     float* decoded) const = 0;
};

std::unique_ptr<Rounder> make_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_avx2_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_grid_rounder(const Format& format);

// Never an infinity.
Half to_finite_half(float value);

}  // namespace puna
