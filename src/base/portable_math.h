#pragma once

#include <cfenv>

// The C library's functions differ in their last bit between systems. These use only IEEE
// arithmetic, so they give the same bits everywhere, within 1e-13 of the true value.
namespace puna::portable {

double exp(double x);
double log(double x);  // x must be positive and finite

struct SinCos {
  double sin;
  double cos;
};
SinCos sin_cos(double x);

// While it lives, floats round to nearest and keep denormals, whatever the host program has set.
class FloatMode {
 public:
  FloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace puna::portable
