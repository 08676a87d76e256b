#pragma once

#include "quantize/dense.h"
#include "quantize/rounder.h"

namespace puna {

bool can_encode(const Format& format);
// Of both signs. A NaN is not.
bool are_within(std::span<const float> values, float limit);

// How the rounding error of some columns can be made up for in others, as GPTQ does (Frantar,
// Ashkboos, Hoefler and Alistarh, 2022), here from one Cholesky factor, as in QuIP's LDLQ.
class Feedback {
 public:
  // `covariance` is a square, row by row, of which the lower triangle counts. Columns stay together
  // in runs of `unit`.
  Feedback(std::span<const float> covariance, int size, float tokens, int unit, Dense& dense);

  // The columns by rising importance. The last is rounded first.
  std::span<const int> order() const { return order_; }
  // In that order, with its transpose above the diagonal.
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

  // Of the columns that a Feedback must keep together.
  int unit() const { return rounder_ ? rounder_->unit() : 1; }

  // `values` must be finite. `importance` is empty, or has the mean square of each column's input.
  // `feedback` may be null. With it, the result is the squared error of the output, on some scale.
  double encode(const Matrix& values, std::span<const float> importance, const Feedback* feedback,
                Dense& dense, uint8_t* out) const;

 private:
  void fit_row(std::span<float> values, std::span<const float> importance, bool rounds,
               Block* blocks) const;
  double round_with_feedback(const Matrix& values, const Feedback& feedback, Dense& dense,
                             Block* blocks) const;
  void pack_row(const Block* blocks, int columns, uint8_t* out) const;

  const Format& format_;
  std::unique_ptr<Rounder> rounder_;  // null for floats
};

}  // namespace puna
