#include "base/portable_math.h"

#include <cmath>

#include "support/testing.h"

namespace puna::portable {
namespace {

TEST(PortableMath, AgreesWithTheCLibrary) {
  EXPECT_EQ(log(1), 0);
  for (int i = -7000; i <= 7000; ++i) {
    const double x = i / 10.0 + 0.0123;
    ASSERT_NEAR(exp(x) / std::exp(x), 1, 1e-13) << x;
    ASSERT_NEAR(log(std::exp(x)), x, 1e-13 * (1 + std::abs(x))) << x;
    const double angle = x * 1500;
    ASSERT_NEAR(sin_cos(angle).sin, std::sin(angle), 1e-13) << angle;
    ASSERT_NEAR(sin_cos(angle).cos, std::cos(angle), 1e-13) << angle;
  }
}

TEST(PortableMath, FloatModeIsSetAndGivenBack) {
  std::fesetround(FE_UPWARD);
  {
    const FloatMode mode;
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace puna::portable
