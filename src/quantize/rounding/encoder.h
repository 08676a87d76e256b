#pragma once

#include "quantize/dense.h"
#include "quantize/rounding/rounder.h"

namespace puna {

bool can_encode(const Format& format);
// Whether every value's magnitude is at most `limit`. False for a NaN.
bool are_within(std::span<const float> values, float limit);

// How many neighbouring columns share a scale, and how many of those are rounded together.
struct Runs {
  int group;
  int unit;

  auto operator<=>(const Runs&) const = default;
};

// What GPTQ needs to make up for one column's rounding error in the others (Frantar, Ashkboos,
// Hoefler and Alistarh, 2022): here one Cholesky factor of the Hessian, as in QuIP's LDLQ.
class Feedback {
 public:
  // `covariance` is a lower triangle, row by row. `squares` stands in for its diagonal, and is no
  // smaller.
  Feedback(std::span<const float> covariance, std::span<const float> squares, float tokens,
           Runs runs, Dense& dense);

  // The columns by rising importance. The last is rounded first.
  std::span<const int> order() const { return order_; }
  // The Cholesky factor, in that order of columns, with its transpose above the diagonal.
  Matrix factor() const {
    return {const_cast<float*>(factor_.data()), int(order_.size()), int(order_.size()),
            order_.size()};
  }

 private:
  std::vector<int> order_;
  std::vector<float> factor_;
};

// Turns rows of floats into a format's bytes.
class Encoder {
 public:
  explicit Encoder(const Format& format);

  // The runs that a Feedback's order must keep together. Only for an integer format.
  Runs runs() const { return {format_.coding.group, rounder_->unit()}; }

  // `values` must be finite. `importance` is empty, or has the mean square of each column's input.
  // `feedback` may be null.
  void encode(const Matrix& values, std::span<const float> importance, const Feedback* feedback,
              Dense& dense, uint8_t* out) const;

 private:
  void fit_row(std::span<float> values, std::span<const float> importance, bool rounds,
               Block* blocks) const;
  void fit_group(const Matrix& values, const Matrix& state, const Feedback& feedback, int first,
                 Block* blocks) const;
  void round_unit(const float* values, float* state, const Feedback& feedback, int start, int first,
                  Block* blocks) const;
  void round_with_feedback(const Matrix& values, const Feedback& feedback, Dense& dense,
                           Block* blocks) const;
  void pack_row(const Block* blocks, int columns, uint8_t* out) const;

  const Format& format_;
  std::unique_ptr<Rounder> rounder_;  // null for floats
};

}  // namespace puna
