#include "base/portable_math.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace puna::portable {
namespace {

constexpr auto kInverseFactorials = [] {
  std::array<double, 16> values{1};
  for (size_t n = 1; n < values.size(); ++n) values[n] = values[n - 1] / double(n);
  return values;
}();

// Adding this leaves the nearest whole number in the low bits.
constexpr double kRounder = 0x1.8p52;

// Each constant is split so that a whole number times its first part is exact.
constexpr double kLn2High = 0.693145751953125;
constexpr double kLn2Low = 1.42860682030941723212e-6;
constexpr double kHalfPiHigh = 1.57079637050628662109375;
constexpr double kHalfPiLow = -4.37113900018624283084e-8;

}  // namespace

double exp(double x) {
  if (x < -708) return 0;
  if (x > 709) return std::numeric_limits<double>::infinity();
  const double rounded = x * std::numbers::log2e + kRounder;
  const double twos = rounded - kRounder;
  const double rest = x - twos * kLn2High - twos * kLn2Low;
  double sum = 0;
  for (int n = 11; n >= 0; --n) sum = sum * rest + kInverseFactorials[n];
  return sum * std::bit_cast<double>((std::bit_cast<uint64_t>(rounded) + 1023) << 52);
}

double log(double x) {
  if (x == 1) return 0;  // the series would leave 1e-16, where a certain token has exactly 0
  int twos = 0;
  const double fraction = std::frexp(x, &twos);
  const double ratio = (fraction - 1) / (fraction + 1);  // log(fraction) is 2 atanh(ratio)
  double sum = 0;
  for (int n = 35; n >= 1; n -= 2) sum = sum * ratio * ratio + 1.0 / n;
  return 2 * ratio * sum + twos * std::numbers::ln2;
}

SinCos sin_cos(double x) {
  const double rounded = x * (2 * std::numbers::inv_pi) + kRounder;
  const double quarters = rounded - kRounder;
  const double rest = x - quarters * kHalfPiHigh - quarters * kHalfPiLow;
  double sin = 0;
  double cos = 0;
  for (int n = 14; n >= 0; n -= 2) {
    cos = kInverseFactorials[n] - cos * rest * rest;
    sin = kInverseFactorials[n + 1] - sin * rest * rest;
  }
  sin *= rest;
  switch (std::bit_cast<uint64_t>(rounded) % 4) {
    case 0: return {sin, cos};
    case 1: return {cos, -sin};
    case 2: return {-sin, -cos};
    default: return {-cos, sin};
  }
}

}  // namespace puna::portable
