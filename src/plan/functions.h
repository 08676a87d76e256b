#pragma once

#include <bit>
#include <type_traits>

#include "plan/ops.h"

namespace puna {

// The elementwise functions, written once for floats and for vectors so that they give the same
// bits. `Lanes` supplies the type and its few operations that have no operator. A NaN stays a NaN.
template <class Lanes>
struct Functions {
  using F = typename Lanes::Floats;

  // exp(x) as 2^n * exp(r), with n whole and |r| <= ln(2) / 2. It is 0 below -87, and flat past 88.
  [[gnu::always_inline]] static constexpr F exp(F x) {
    return exp_in_range(if_below(all(88), x, all(88), x));
  }
  // The same, for x up to 88.
  [[gnu::always_inline]] static constexpr F exp_in_range(F x) {
    constexpr float kRounder = 0x1.8p23F;  // adding it leaves n in the low bits
    const F rounded = Lanes::fma(x, all(1.44269504F), all(kRounder));
    const F twos = rounded - kRounder;
    // ln(2) in two parts, of which the first makes an exact product.
    const F rest =
        Lanes::fma(twos, all(-1.42860682e-6F), Lanes::fma(twos, all(-0.693145751953125F), x));
    const F series = polynomial(rest, 1, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
    return if_below(x, all(-87), all(0), series * Lanes::power_of_two(rounded));
  }

  [[gnu::always_inline]] static constexpr F tanh(F x) { return 1.0F - 2.0F / (exp(x + x) + 1.0F); }

  // `b` is ignored by a function of one value.
  [[gnu::always_inline]] static constexpr F apply(Function function, F a, F b) {
    switch (function) {
      case Function::silu: return a / (1.0F + exp(-a));
      case Function::sigmoid: return 1.0F / (1.0F + exp(-a));
      // The constants are 2 sqrt(2 / pi), and that times 0.044715.
      case Function::gelu_tanh:
        return a / (1.0F + exp(-a * polynomial(a * a, 1.59576912F, 0.0713548163F)));
      case Function::gelu_erf: return a * normal_cdf(a);
      case Function::relu: return relu(a);
      case Function::tanh: return tanh(a);
      case Function::exp: return exp(a);
      case Function::softplus: return relu(a) + log_of_one_plus(exp_in_range(-abs(a)));
      case Function::sqrt: return Lanes::sqrt(a);
      case Function::abs: return abs(a);
      case Function::sign: return if_below(all(0), a, all(1), if_below(a, all(0), all(-1), a));
      case Function::add: return a + b;
      case Function::subtract: return a - b;
      case Function::multiply: return a * b;
      case Function::divide: return a / b;
      case Function::minimum: return if_below(b, a, b, a);
      case Function::maximum: return if_below(a, b, b, a);
    }
    return a;
  }

 private:
  [[gnu::always_inline]] static constexpr F all(float value) { return Lanes::splat(value); }
  [[gnu::always_inline]] static constexpr F abs(F x) { return if_below(x, all(0), -x, x); }
  [[gnu::always_inline]] static constexpr F relu(F x) { return if_below(x, all(0), all(0), x); }
  [[gnu::always_inline]] static constexpr F if_below(F a, F b, F then, F otherwise) {
    if constexpr (std::is_class_v<F>) {
      return Lanes::if_below(a, b, then, otherwise);
    } else {
      return a < b ? then : otherwise;
    }
  }

  template <class... Rest>
  [[gnu::always_inline]] static constexpr F polynomial(F x, float constant, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return all(constant);
    } else {
      return Lanes::fma(polynomial(x, rest...), x, all(constant));
    }
  }

  // From formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf.
  [[gnu::always_inline]] static constexpr F normal_cdf(F x) {
    const F z = abs(x) * 0.707106781F;
    const F t = 1.0F / polynomial(z, 1, 0.3275911F);
    const F tail =
        0.5F * exp_in_range(-z * z) * t *
        polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
    return if_below(x, all(0), tail, 1.0F - tail);
  }

  // 2 atanh(x / (2 + x)), for x from 0 to 1.
  [[gnu::always_inline]] static constexpr F log_of_one_plus(F x) {
    const F ratio = x / (2.0F + x);
    return ratio * polynomial(ratio * ratio, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11,
                              2.0F / 13);
  }
};

// A single float. It is a template so that the functions can be constexpr, which is how nvcc lets
// kernels call them.
template <class F>
struct OneLane {
  using Floats = F;

  static constexpr F splat(F x) { return x; }
  static constexpr F fma(F a, F b, F c) { return __builtin_fmaf(a, b, c); }
  static constexpr F sqrt(F x) { return __builtin_sqrtf(x); }
  static constexpr F power_of_two(F low_bits) {
    return std::bit_cast<F>((std::bit_cast<uint32_t>(low_bits) + 127) << 23);
  }
};
using ScalarFunctions = Functions<OneLane<float>>;

}  // namespace puna
