#include "text/schema/digits.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace puna::schema {
namespace {

// Past these, a number needs an exponent.
constexpr int kPlainDigits = 22;
constexpr double kPlainLimit = 1e22;
constexpr double kSmallestPlain = 1e-22;
constexpr int kFreeDecimals = 30;
constexpr int kLeastExponent = -324;

Decimal from_integer(std::string digits) {
  const int exponent = int(digits.size()) - 1;
  digits.erase(digits.find_last_not_of('0') + 1);
  return {std::move(digits), exponent};
}

Decimal exact_integer(long double value) {
  std::array<char, 64> text{};
  char* end =
      std::to_chars(text.begin(), text.end(), std::abs(value), std::chars_format::fixed, 0).ptr;
  return from_integer({text.begin(), end});
}

// With the zeros that stand before the first digit of a number below one.
Decimal padded(Decimal decimal) {
  if (decimal.exponent >= 0) return decimal;
  return {std::string(size_t(-decimal.exponent), '0') + decimal.digits, 0};
}

}  // namespace

Decimal decimal_of(long double magnitude) {
  if (magnitude < 0x1p64L && magnitude == std::floor(magnitude)) return exact_integer(magnitude);
  std::array<char, 32> buffer{};
  char* end =
      std::to_chars(buffer.begin(), buffer.end(), double(magnitude), std::chars_format::scientific)
          .ptr;
  std::string text(buffer.begin(), end);
  std::erase(text, '.');
  const size_t e = text.find('e');
  return {text.substr(0, e), std::stoi(text.substr(e + 1))};
}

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
  if (!limits.high || limits.high->empty()) return run(0, limits.high ? 0 : 9, 0, kFreeDecimals);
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

Expr Digits::between(const Decimal& low, const std::optional<Decimal>& high, Point point) {
  const int top = high ? high->exponent : kPlainDigits;
  if (low.exponent == top) return next({low.digits, high->digits}, top + 1, point);
  std::vector<Expr> options{next({low.digits, {}}, low.exponent + 1, point)};
  if (high) options.push_back(next({"1", high->digits}, top + 1, point));
  if (top - low.exponent > 1) {
    options.push_back(expressions_.sequence(
        {run(1, 9), run(0, 9, low.exponent + 1, top - 1), rest({}, 0, point)}));
  }
  return expressions_.either(options);
}

Expr Digits::integers(long double least, long double most) {
  if (least > most || least >= kPlainLimit) return Expr::nothing;
  if (most >= kPlainLimit) return between(exact_integer(least), {}, Point::never);
  return between(exact_integer(least), exact_integer(most), Point::never);
}

Expr Digits::fractions(double least, double most) {
  if (least > 0) least = std::max(least, kSmallestPlain);
  if (most > 0 && most < kSmallestPlain) most = 0;
  if (least > most || least >= kPlainLimit) return Expr::nothing;
  if (most >= kPlainLimit) return between(padded(decimal_of(least)), {}, Point::always);
  return between(padded(decimal_of(least)), padded(decimal_of(most)), Point::always);
}

Expr Digits::exponents(int least, int most) {
  const auto signed_by = [&](Expr sign, int low, int high) {
    return expressions_.sequence({sign, run(0, 0, 0, 1), integers(low, high)});
  };
  const Expr plus = expressions_.repeat(expressions_.bytes("+"), 0, 1);
  return expressions_.sequence(
      {expressions_.either({expressions_.bytes("e"), expressions_.bytes("E")}),
       expressions_.either({signed_by(plus, std::max(least, 0), most),
                            signed_by(expressions_.bytes("-"), std::max(-most, 1), -least)})});
}

Expr Digits::scientific(double least, double most) {
  if (least > most || most <= 0) return Expr::nothing;
  const Decimal low = least > 0 ? decimal_of(least) : Decimal{"1", kLeastExponent};
  const Decimal high = decimal_of(most);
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
