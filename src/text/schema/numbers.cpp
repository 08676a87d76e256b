#include "text/schema/numbers.h"

#include <algorithm>
#include <cfloat>
#include <map>

#include "text/schema/digits.h"

namespace puna::schema {
namespace {

constexpr long double kExactIntegers = 0x1p53L;  // a double holds every integer below this
constexpr int kExactDigits = 15;                 // and tells apart all decimals this long
constexpr int kMaxScale = 12;
constexpr size_t kMaxRemainders = 6000;

uint64_t times_ten(uint64_t value, int times, uint64_t modulus) {
  value %= modulus;
  for (int i = 0; i < times; ++i) value = value * 10 % modulus;
  return value;
}

bool is_multiple(long double value, const Step& step) {
  const Decimal decimal = decimal_of(std::abs(value));
  const int shift = decimal.exponent + 1 - int(decimal.digits.size()) + step.scale;
  if (value == 0 || shift < 0) return value == 0;
  uint64_t remainder = 0;
  for (const char digit : decimal.digits) {
    remainder = (remainder * 10 + uint64_t(digit - '0')) % step.units;
  }
  return times_ten(remainder, shift, step.units) == 0;
}

// The least double that obeys a lower bound.
double least_double(Bound low) {
  if (low.value < -DBL_MAX) return -DBL_MAX;
  const auto near = double(low.value);
  const bool obeys = near > low.value || (near == low.value && !low.is_exclusive);
  return obeys ? near : std::nextafter(near, INFINITY);
}

long double least_integer(Bound low) {
  if (!low.is_exclusive) return std::ceil(low.value);
  if (std::abs(low.value) < kExactIntegers) return std::floor(low.value) + 1;
  return std::nextafter(double(low.value), INFINITY);
}

Bound mirrored(Bound bound) { return {-bound.value, bound.is_exclusive}; }

// Builds the multiples of a step, digit by digit. What may follow some digits depends only on how
// many are left, and on the remainder that they would leave if the rest were zeros.
class Multiples {
 public:
  Multiples(Expressions& expressions, Step step)
      : expressions_(expressions), digits_(expressions), step_(step) {}

  std::optional<Expr> up_to(int whole_digits) {
    std::vector<Expr> options;
    for (int n = 1; n <= whole_digits; ++n) options.push_back(next(n + step_.scale, 0));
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

// The texts of the shape's numbers from `low` to `high`, without a sign.
Expr magnitudes(Expressions& expressions, const NumberShape& shape, Bound low, Bound high,
                Unenforced& unenforced) {
  Digits digits(expressions);
  const long double top = -least_integer(mirrored(high));
  Expr set = digits.integers(std::max(least_integer(low), 0.0L), top);
  const double least = std::max(least_double(low), 0.0);
  const double most = -least_double(mirrored(high));
  if (!shape.is_digits_only) set = expressions.either({set, digits.fractions(least, most)});
  // The steps of a single value were checked when the shape was made.
  if (shape.steps.empty() || low.value == high.value) {
    return shape.is_digits_only ? set : expressions.either({set, digits.scientific(least, most)});
  }
  const int whole_digits =
      std::clamp(decimal_of(std::clamp(top, 1.0L, kExactIntegers)).exponent + 1, 1, kExactDigits);
  for (const Step& step : shape.steps) {
    if (set == Expr::nothing) break;
    if (shape.is_digits_only && step.units == 1 && !step.is_negated) continue;
    const std::optional<Expr> multiples = Multiples(expressions, step).up_to(whole_digits);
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

Step step_of(long double value, std::string_view place) {
  if (value <= 0) fail("it must be above zero");
  const Decimal decimal = decimal_of(value);
  const int zeros = decimal.exponent + 1 - int(decimal.digits.size());
  if (zeros < -kMaxScale || int(decimal.digits.size()) + std::max(zeros, 0) > kExactDigits) {
    fail("it may have at most {} digits, and {} after the point", kExactDigits, kMaxScale);
  }
  return {std::stoull(decimal.digits + std::string(size_t(std::max(zeros, 0)), '0')),
          std::max(-zeros, 0), false, place};
}

NumberShape intersection(NumberShape a, const NumberShape& b) {
  const auto is_above = [](Bound x, Bound y) {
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
  const auto point = [](long double value) {
    return NumberShape{{value}, {value}, {}, value == std::floor(value)};
  };
  const long double first = least_integer(shape.low);
  const long double last = -least_integer(mirrored(shape.high));
  // Past this, two values could be the same double.
  if (std::max(std::abs(first), std::abs(last)) >= kExactIntegers) return {};
  if (shape.low.value == shape.high.value) return std::vector{point(shape.low.value)};
  if (!shape.is_digits_only || last - first >= (long double)most) return {};
  std::vector<NumberShape> points;
  for (auto value = int64_t(first); value <= last; ++value) {
    if (!is_surely_empty(intersection(point(value), shape))) points.push_back(point(value));
  }
  return points;
}

Expr spell_numbers(Expressions& expressions, const NumberShape& shape, Unenforced& unenforced) {
  const Expr positive = magnitudes(expressions, shape, shape.low, shape.high, unenforced);
  if (shape.low.value >= 0) return positive;
  const Expr negative =
      magnitudes(expressions, shape, mirrored(shape.high), mirrored(shape.low), unenforced);
  return expressions.either({positive, expressions.sequence({expressions.bytes("-"), negative})});
}

}  // namespace puna::schema
