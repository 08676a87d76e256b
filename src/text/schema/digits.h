#pragma once

#include <optional>
#include <string>

#include "base/decimal.h"
#include "text/grammar/expressions.h"

namespace puna::schema {

// The most digits before and after the point, beyond those of a bound. They end the number of a
// model that repeats itself.
inline constexpr int kPlainDigits = 80;  // a 256-bit integer has 78
inline constexpr int kFreeDecimals = 50;

// Builds expressions for the unsigned numbers between inclusive bounds.
class Digits {
 public:
  explicit Digits(Expressions& expressions) : expressions_(expressions) {}

  Expr integers(const Decimal& least, const Decimal& most);    // 12
  Expr fractions(Decimal least, const Decimal& most);          // 12.5
  Expr scientific(const Decimal& least, const Decimal& most);  // 1.25e1
  // From `least` to `most` digits, each from `first` to `last`.
  Expr run(int first, int last, int least = 1, int most = 1);
  // Any text of up to `size` digits and points.
  Expr no_longer(int size);

 private:
  enum class Point { never, always, maybe };
  // The digits of the bounds that are still to be matched, with endless zeros implied after them.
  struct Limits {
    std::string_view low;
    std::optional<std::string_view> high;
  };

  Expr between(const Decimal& low, const Decimal& high, Point point);
  // `whole` counts the digits left before the point, and is negative after the point.
  Expr rest(Limits limits, int whole, Point point);
  Expr next(Limits limits, int whole, Point point);
  Expr exponents(int least, int most);

  Expressions& expressions_;
};

}  // namespace puna::schema
