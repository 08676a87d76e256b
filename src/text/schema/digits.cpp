#include "text/schema/digits.h"

#include <algorithm>
#include <cfloat>

namespace puna::schema {
namespace {

constexpr int kLeastExponent = -324;  // of a double
constexpr int kIdleZeros = 8;         // after the last digit of an upper bound

// With the zeros that stand before the first digit of a number below one.
Decimal padded(Decimal decimal) {
  if (decimal.exponent >= 0) return decimal;
  return {std::string(size_t(-decimal.exponent), '0') + decimal.digits, 0};
}

}  // namespace

Expr Digits::run(int first, int last, int least, int most) {
  ByteSet set;
  for (int digit = first; digit <= last; ++digit) set.add('0' + digit);
  return expressions_.repeat(expressions_.byte_of(set), least, most);
}

Expr Digits::no_longer(int size) {
  return expressions_.repeat(expressions_.either({run(0, 9), expressions_.bytes(".")}), 1, size);
}

Expr Digits::rest(Limits limits, int whole, Point point) {
  const bool may_end = limits.low.empty();
  if (whole > 0) {
    if (!may_end || limits.high) return next(limits, whole, point);
    return expressions_.sequence({run(0, 9, whole, whole), rest({}, 0, point)});
  }
  if (whole == 0) {
    if (point == Point::never) return Expr::empty_text;
    const Expr fraction = expressions_.sequence({expressions_.bytes("."), next(limits, -1, point)});
    if (point == Point::always || !may_end) return fraction;
    return expressions_.either({fraction, Expr::empty_text});
  }
  if (!may_end) return next(limits, whole, point);
  if (!limits.high) return run(0, 9, 0, kFreeDecimals);
  if (limits.high->empty()) return run(0, 0, 0, kIdleZeros);
  return expressions_.either({next(limits, whole, point), Expr::empty_text});
}

Expr Digits::next(Limits limits, int whole, Point point) {
  const auto take = [](std::string_view& digits) {
    if (digits.empty()) return 0;
    const int digit = digits[0] - '0';
    digits.remove_prefix(1);
    return digit;
  };
  const int low = take(limits.low);
  const int high = limits.high ? take(*limits.high) : 9;
  const auto then = [&](int first, int last, Limits after) {
    if (first > last) return Expr::nothing;
    return expressions_.sequence({run(first, last), rest(after, whole - 1, point)});
  };
  if (low == high) return then(low, low, limits);
  const int first_free = limits.low.empty() ? low : low + 1;
  const int last_free = limits.high ? high - 1 : high;
  return expressions_.either({then(low, first_free - 1, {limits.low, {}}),
                              then(first_free, last_free, {}),
                              then(last_free + 1, high, {{}, limits.high})});
}

Expr Digits::between(const Decimal& low, const Decimal& high, Point point) {
  const bool has_top = high.is_finite();
  const int top = has_top ? high.exponent : std::max(kPlainDigits, low.exponent + 1);
  if (low.exponent == top) return next({low.digits, high.digits}, top + 1, point);
  std::vector<Expr> options{next({low.digits, {}}, low.exponent + 1, point)};
  if (has_top) options.push_back(next({"1", high.digits}, top + 1, point));
  if (top - low.exponent > 1) {
    options.push_back(expressions_.sequence(
        {run(1, 9), run(0, 9, low.exponent + 1, top - 1), rest({}, 0, point)}));
  }
  return expressions_.either(options);
}

Expr Digits::integers(const Decimal& least, const Decimal& most) {
  return least > most ? Expr::nothing : between(least, most, Point::never);
}

Expr Digits::fractions(Decimal least, const Decimal& most) {
  if (least > most) return Expr::nothing;
  // A model that wants a zero where there may be none would otherwise write 323 of them.
  if (!least.is_zero()) least = std::max(least, {"1", std::min(most.exponent, 0) - kFreeDecimals});
  return between(padded(least), padded(most), Point::always);
}

Expr Digits::exponents(int least, int most) {
  const auto signed_by = [&](Expr sign, int low, int high) {
    return expressions_.sequence(
        {sign, run(0, 0, 0, 1), integers(Decimal::of(low), Decimal::of(high))});
  };
  const Expr plus = expressions_.repeat(expressions_.bytes("+"), 0, 1);
  return expressions_.sequence(
      {expressions_.either({expressions_.bytes("e"), expressions_.bytes("E")}),
       expressions_.either({signed_by(plus, std::max(least, 0), most),
                            signed_by(expressions_.bytes("-"), std::max(-most, 1), -least)})});
}

Expr Digits::scientific(const Decimal& least, const Decimal& most) {
  const Decimal low = least.is_zero() ? Decimal{"1", kLeastExponent} : least;
  const Decimal high = std::min(most, Decimal::of(DBL_MAX));
  if (low > high) return Expr::nothing;
  const auto form = [&](Limits mantissa, int first, int last) {
    return expressions_.sequence({next(mantissa, 1, Point::maybe), exponents(first, last)});
  };
  if (low.exponent == high.exponent) {
    return form({low.digits, high.digits}, low.exponent, low.exponent);
  }
  return expressions_.either({form({low.digits, {}}, low.exponent, low.exponent),
                              form({"1", {}}, low.exponent + 1, high.exponent - 1),
                              form({"1", high.digits}, high.exponent, high.exponent)});
}

}  // namespace puna::schema
