#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace puna {

// An exact number of any length: digits[0].digits[1...] times 10^exponent.
struct Decimal {
  // `text` must be a JSON number.
  static Decimal parse(std::string_view text);
  // The shortest decimal that reads back as `value`, which must not be NaN.
  static Decimal of(double value);
  static Decimal infinity() { return {"1", kInfiniteExponent}; }

  bool is_zero() const { return digits.empty(); }
  bool is_finite() const { return exponent != kInfiniteExponent; }
  bool is_whole() const { return int(digits.size()) <= exponent + 1; }
  // The nearest double.
  double rounded() const;
  // The least integer that is greater. It takes memory with the size of `exponent`.
  Decimal next_integer() const;

  Decimal operator-() const { return {digits, exponent, !is_negative && !is_zero()}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

  static constexpr int kInfiniteExponent = 2'000'000'000;

  std::string digits = {};  // with no zero at either end, and so none for zero
  int exponent = 0;
  bool is_negative = false;
};

}  // namespace puna
