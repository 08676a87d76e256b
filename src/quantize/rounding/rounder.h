#pragma once

#include <memory>

#include "weights/quant/format.h"

namespace puna {

// A rounder takes this many weights of a row at a time: a whole number of blocks in any format.
inline constexpr int kSuperBlock = 256;

// The same group of weights from each of a few rows, side by side as one super-block.
struct GroupOfRows {
  int index;  // in its block
  int rows;
  float values[kSuperBlock];
  float importance[kSuperBlock];
  Block* blocks[kSuperBlock / 16];
};

// Chooses an integer format's scales, and then its codes, for the least weighted squared error. Any
// thread may use it. Values must be finite and within kLargestWeight, and weights positive.
class Rounder {
 public:
  static constexpr float kLargestWeight = 1e9F;
  // The extra importance of a weight of typical size. It grows with the weight's square.
  static constexpr float kLargeWeightBonus = 0.3F;

  virtual ~Rounder() = default;

  // How many neighbouring values are rounded together.
  virtual int unit() const = 0;
  // Sets the scales and codes of one super-block's blocks. `importance` may be null.
  virtual void round_super_block(const float* values, const float* importance,
                                 Block* blocks) const = 0;

  // The same in three steps, between which GPTQ may move the values. First, the block's shared
  // scale.
  virtual void fit_shared(const float* values, const float* importance, Block* blocks) const = 0;
  // Second, one group's own scale.
  virtual void fit_group(const GroupOfRows& group) const = 0;
  // Third, the codes of whole units from `at` on, within one group. Writes what they decode to.
  virtual void round(const float* values, const float* weights, int at, int count, Block& block,
                     float* decoded) const = 0;
};

std::unique_ptr<Rounder> make_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_avx2_level_rounder(const Format& format);
std::unique_ptr<Rounder> make_grid_rounder(const Format& format);

// Rounds to half precision, clamped to the largest finite value.
Half to_finite_half(float value);

}  // namespace puna
