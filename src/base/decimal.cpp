#include "base/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tuple>

namespace puna {

Decimal Decimal::parse(std::string_view text) {
  constexpr long long kFarthest = kInfiniteExponent / 2;
  const bool has_minus = text.starts_with('-');
  text.remove_prefix(has_minus ? 1 : 0);
  const size_t e = std::min(text.find_first_of("eE"), text.size());
  std::string all(text.substr(0, e));
  const size_t point = std::min(all.find_first_not_of("0123456789"), all.size());
  all.erase(point, 1);
  const size_t first = all.find_first_not_of('0');
  if (first == std::string::npos) return {};
  const long long power =
      e < text.size() ? std::strtoll(std::string(text.substr(e + 1)).c_str(), nullptr, 10) : 0;
  return {all.substr(first, all.find_last_not_of('0') + 1 - first),
          int(std::clamp(power, -kFarthest, kFarthest)) + int(point) - int(first) - 1, has_minus};
}

Decimal Decimal::of(double value) {
  if (std::isinf(value)) return value > 0 ? infinity() : -infinity();
  return parse(fmt::format("{}", value));
}

double Decimal::rounded() const {
  // The text has no point, so the locale does not matter.
  const std::string text =
      fmt::format("{}0{}e{}", is_negative ? "-" : "", digits, exponent + 1 - int(digits.size()));
  return std::strtod(text.c_str(), nullptr);
}

Decimal Decimal::next_integer() const {
  if (!is_finite()) return *this;
  std::string whole = "0" + digits;
  whole.resize(size_t(std::max(exponent + 2, 1)), '0');
  if (!is_negative || is_whole()) {
    auto digit = whole.rbegin();
    for (; *digit == (is_negative ? '0' : '9'); ++digit) *digit = is_negative ? '9' : '0';
    *digit = char(*digit + (is_negative ? -1 : 1));
  }
  return is_negative ? -parse(whole) : parse(whole);
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  const auto sign = [](const Decimal& x) { return x.is_zero() ? 0 : x.is_negative ? -1 : 1; };
  const auto magnitude = [](const Decimal& x) { return std::tie(x.exponent, x.digits); };
  if (sign(*this) != sign(other)) return sign(*this) <=> sign(other);
  return is_negative ? magnitude(other) <=> magnitude(*this)
                     : magnitude(*this) <=> magnitude(other);
}

}  // namespace puna
