#pragma once

#include <optional>
#include <string>

#include "text/grammar/expressions.h"

namespace puna::schema {

// digits[0].digits[1...] times 10^exponent, with no zeros at the end.
struct Decimal {
  std::string digits;
  int exponent = 0;
};

// Exact for a 64-bit integer, and otherwise the shortest that reads back as the same double.
Decimal decimal_of(long double magnitude);

// Builds expressions for the unsigned numbers between inclusive bounds. Rounding keeps order, so a
// text between the decimals of two doubles also parses to a double between them.
class Digits {
 public:
  explicit Digits(Expressions& expressions) : expressions_(expressions) {}

  Expr integers(long double least, long double most);  // 12
  Expr fractions(double least, double most);           // 12.5
  Expr scientific(double least, double most);          // 1.25e1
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

  Expr between(const Decimal& low, const std::optional<Decimal>& high, Point point);
  // `whole` counts the digits left before the point, and is negative after the point.
  Expr rest(Limits limits, int whole, Point point);
  Expr next(Limits limits, int whole, Point point);
  Expr exponents(int least, int most);

  Expressions& expressions_;
};

}  // namespace puna::schema
