#include "text/schema/numbers.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "text/schema/digits.h"

namespace puna::schema {
namespace {

constexpr int kExactDigits = 15;  // a double tells apart all decimals this long
constexpr int kMaxScale = 12;
constexpr size_t kMaxRemainders = 6000;

uint64_t times_ten(uint64_t value, int times, uint64_t modulus) {
  value %= modulus;
  for (int i = 0; i < times; ++i) value = value * 10 % modulus;
  return value;
}

bool is_multiple(const Decimal& decimal, const Step& step) {
  const int shift = decimal.exponent + 1 - int(decimal.digits.size()) + step.scale;
  if (decimal.is_zero() || shift < 0) return decimal.is_zero();
  uint64_t remainder = 0;
  for (const char digit : decimal.digits) {
    remainder = (remainder * 10 + uint64_t(digit - '0')) % step.units;
  }
  return times_ten(remainder, shift, step.units) == 0;
}

// The least number that obeys a lower bound, also once a reader has rounded it to a double.
// Rounding keeps order, so that is the bound itself, unless readers keep the bound as an integer.
Decimal least_fraction(const Bound& low) {
  const double near = low.value.rounded();
  const bool rounds_alike = !low.value.is_whole() || Decimal::of(near) == low.value;
  if (!low.value.is_finite() || (rounds_alike && !low.is_exclusive)) return low.value;
  return Decimal::of(std::nextafter(near, INFINITY));
}

Decimal least_integer(const Bound& low) {
  return low.value.is_whole() && !low.is_exclusive ? low.value : low.value.next_integer();
}

Bound mirrored(const Bound& bound) { return {-bound.value, bound.is_exclusive}; }

// Builds the multiples of a step, digit by digit. What may follow some digits depends only on how
// many are left, and on the remainder that they would leave if the rest were zeros.
class Multiples {
 public:
  Multiples(Expressions& expressions, Step step)
      : expressions_(expressions), digits_(expressions), step_(step) {}

  std::optional<Expr> up_to(int most_digits) {
    std::vector<Expr> options;
    for (int n = 1; n <= most_digits; ++n) options.push_back(next(n + step_.scale, 0));
    if (tails_.size() > kMaxRemainders) return {};
    return expressions_.either(options);
  }

 private:
  Expr next(int left, uint64_t remainder) {
    if (left == 0) return remainder == 0 ? digits_.run(0, 0, 1, kExactDigits) : Expr::nothing;
    std::map<Expr, ByteSet> digits_before;
    const uint64_t weight = times_ten(1, left - 1, step_.units);
    for (uint64_t digit = 0; digit < 10; ++digit) {
      digits_before[tail(left - 1, (remainder + digit * weight) % step_.units)].add(
          int('0' + digit));
    }
    std::vector<Expr> options;
    for (const auto& [after, digits] : digits_before) {
      options.push_back(expressions_.sequence({expressions_.byte_of(digits), after}));
    }
    return expressions_.either(options);
  }

  Expr tail(int left, uint64_t remainder) {
    // The digits that are left cannot reach the next multiple.
    if (remainder != 0 && double(step_.units - remainder) >= std::pow(10.0, left) + 0.5) {
      return Expr::nothing;
    }
    if (tails_.size() > kMaxRemainders) return Expr::nothing;
    const auto found = tails_.find({left, remainder});
    if (found != tails_.end()) return found->second;
    Expr set = next(left, remainder);
    if (left == step_.scale) set = expressions_.sequence({expressions_.bytes("."), set});
    if (left <= step_.scale && remainder == 0) set = expressions_.either({set, Expr::empty_text});
    return tails_[{left, remainder}] = set;
  }

  Expressions& expressions_;
  Digits digits_;
  Step step_;
  std::map<std::pair<int, uint64_t>, Expr> tails_;
};

// How many digits a multiple of `step`, of up to `top`, may have before the point.
int whole_digits(const NumberShape& shape, const Step& step, const Decimal& top) {
  // Only an integer reaches its reader unrounded, and only a small step has few remainders.
  const bool is_exact = shape.is_digits_only && step.scale == 0 && !step.is_negated;
  const int affordable = is_exact ? int(kMaxRemainders / 2 / step.units) : 0;
  return std::clamp(top.exponent + 1, 1, std::clamp(affordable, kExactDigits, kPlainDigits));
}

// The texts of the shape's numbers from `low` to `high`, without a sign.
Expr magnitudes(Expressions& expressions, const NumberShape& shape, const Bound& low,
                const Bound& high, Unenforced& unenforced) {
  Digits digits(expressions);
  const Decimal top = -least_integer(mirrored(high));
  const Decimal bottom = std::max(least_integer(low), Decimal());
  Expr set = bottom.is_finite() ? digits.integers(bottom, top) : Expr::nothing;
  // The steps of a single value were checked when the shape was made.
  const bool has_steps = !shape.steps.empty() && low.value != high.value;
  if (!shape.is_digits_only) {
    const Decimal least = std::max(least_fraction(low), Decimal());
    const Decimal most = -least_fraction(mirrored(high));
    if (least.is_finite()) set = expressions.either({set, digits.fractions(least, most)});
    // The digits before an exponent must be in range by themselves. Otherwise a model that starts
    // with 8, under a maximum of 1, would be forced on to a number that it never meant: 8e-100.
    const Decimal one{"1"};
    const Decimal largest_mantissa{std::string(kFreeDecimals + 2, '9')};
    if (!has_steps && least <= largest_mantissa && most >= one) {
      const Expr mark = expressions.either({expressions.bytes("e"), expressions.bytes("E")});
      const Expr scaled = expressions.sequence({set, mark, expressions.lacking({})});
      const Expr all = digits.scientific(least, most);
      const bool admits_any = least <= one && most >= largest_mantissa;
      set = expressions.either({set, admits_any ? all : expressions.both(all, scaled)});
    }
  }
  if (!has_steps) return set;
  for (const Step& step : shape.steps) {
    if (set == Expr::nothing) break;
    if (shape.is_digits_only && step.units == 1 && !step.is_negated) continue;
    const std::optional<Expr> multiples =
        Multiples(expressions, step).up_to(whole_digits(shape, step, top));
    if (!multiples) {
      unenforced.report(step.place,
                        "it leaves too many remainders to follow; give a smaller range");
    } else if (step.is_negated) {
      // A longer text could round to a multiple.
      set = expressions.without(expressions.both(set, digits.no_longer(kExactDigits)), *multiples);
    } else {
      set = expressions.both(set, *multiples);
    }
  }
  return set;
}

}  // namespace

Step step_of(const Decimal& decimal, std::string_view place) {
  if (decimal <= Decimal()) fail("it must be above zero");
  const int zeros = decimal.exponent + 1 - int(decimal.digits.size());
  if (zeros < -kMaxScale || int(decimal.digits.size()) + std::max(zeros, 0) > kExactDigits) {
    fail("it may have at most {} digits, and {} after the point", kExactDigits, kMaxScale);
  }
  return {std::stoull(decimal.digits + std::string(size_t(std::max(zeros, 0)), '0')),
          std::max(-zeros, 0), false, place};
}

NumberShape intersection(NumberShape a, const NumberShape& b) {
  const auto is_above = [](const Bound& x, const Bound& y) {
    return x.value > y.value || (x.value == y.value && x.is_exclusive);
  };
  if (is_above(b.low, a.low)) a.low = b.low;
  if (is_above(mirrored(b.high), mirrored(a.high))) a.high = b.high;
  for (const Step& step : b.steps) {
    if (std::ranges::find(a.steps, step) == a.steps.end()) a.steps.push_back(step);
  }
  a.is_digits_only |= b.is_digits_only;
  return a;
}

bool is_surely_empty(const NumberShape& shape) {
  if (shape.low.value > shape.high.value) return true;
  if (shape.low.value == shape.high.value) {
    return shape.low.is_exclusive || shape.high.is_exclusive ||
           std::ranges::any_of(shape.steps, [&](const Step& step) {
             return is_multiple(shape.low.value, step) == step.is_negated;
           });
  }
  for (const Step& kept : shape.steps) {
    for (const Step& barred : shape.steps) {
      if (!kept.is_negated && barred.is_negated && barred.scale >= kept.scale &&
          times_ten(kept.units, barred.scale - kept.scale, barred.units) == 0) {
        return true;
      }
    }
  }
  return false;
}

std::optional<std::vector<NumberShape>> few_numbers(const NumberShape& shape, size_t most) {
  const auto point = [](const Decimal& value) {
    return NumberShape{{value}, {value}, {}, value.is_whole()};
  };
  if (shape.low.value == shape.high.value) return std::vector{point(shape.low.value)};
  if (!shape.is_digits_only) return {};
  const Decimal last = -least_integer(mirrored(shape.high));
  std::vector<NumberShape> points;
  size_t tried = 0;
  for (Decimal value = least_integer(shape.low); value <= last; value = value.next_integer()) {
    if (++tried > most) return {};
    if (!is_surely_empty(intersection(point(value), shape))) points.push_back(point(value));
  }
  return points;
}

Expr spell_numbers(Expressions& expressions, const NumberShape& shape, Unenforced& unenforced) {
  const Expr positive = magnitudes(expressions, shape, shape.low, shape.high, unenforced);
  if (!shape.low.value.is_negative) return positive;
  const Expr negative =
      magnitudes(expressions, shape, mirrored(shape.high), mirrored(shape.low), unenforced);
  return expressions.either({positive, expressions.sequence({expressions.bytes("-"), negative})});
}

}  // namespace puna::schema
