#include "backends/reference/scalar.h"

#include <cmath>

#include "support/testing.h"

namespace puna::reference {
namespace {

TEST(Scalar, FunctionsAreWithinAFewUnitsOfTheLastPlace) {
  for (int i = -8700; i <= 8800; ++i) {
    const double x = float(i) / 100;
    const auto ours = [&](Function function) { return apply(function, float(x)); };
    const double tolerance = 4e-7 * std::max(1.0, std::abs(x));
    ASSERT_NEAR(ours(Function::exp) / std::exp(x), 1, 4e-7) << x;
    ASSERT_NEAR(ours(Function::tanh), std::tanh(x), 4e-7) << x;
    ASSERT_NEAR(ours(Function::silu), x / (1 + std::exp(-x)), tolerance) << x;
    ASSERT_NEAR(ours(Function::softplus), std::log1p(std::exp(x)), tolerance) << x;
    ASSERT_NEAR(ours(Function::gelu_erf), x / 2 * std::erfc(-x / std::sqrt(2)), tolerance) << x;
    const double inner = std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
    ASSERT_NEAR(ours(Function::gelu_tanh), x / 2 * (1 + std::tanh(inner)), tolerance) << x;
  }
  EXPECT_EQ(apply(Function::exp, 0), 1);
  EXPECT_EQ(apply(Function::exp, -INFINITY), 0);
}

TEST(Scalar, NoFunctionHidesANan) {
  for (int i = 0; i <= int(Function::maximum); ++i) {
    EXPECT_TRUE(std::isnan(apply(Function(i), NAN, 1))) << i;
  }
}

TEST(Scalar, QuantizesEachChunkByItsOwnLargestValue) {
  std::vector<float> x(64);
  x[0] = -254;
  x[1] = 5;  // 2.5 rounds to the even 2
  x[2] = 7;
  x[40] = 127;
  const QuantizedRow row = quantize(coding::kQ8_0, x);
  EXPECT_THAT(row.scales, ElementsAre(2, 1));
  EXPECT_THAT(std::vector(row.codes.begin(), row.codes.begin() + 4), ElementsAre(-127, 2, 4, 0));
}

TEST(Scalar, LeavesRoomInAByteForASmallWeight) {
  const std::vector<float> x(32, -1);
  EXPECT_EQ(quantize(coding::kQ4_K, x).codes[0], -120);
  EXPECT_EQ(quantize(coding::kQ5_0, x).codes[0], -112);
  EXPECT_EQ(quantize(coding::kQ6_K, x).codes[0], -127);
}

TEST(Scalar, RoundsActivationsToBFloatAndAddsTheSecondOfAPairFirst) {
  using Floats = std::vector<float>;
  // Halfway between two BF16s, a value goes to the even one.
  EXPECT_EQ(bfloat_dot(Floats{1}, Floats{1 + 0x1p-8F}), 1);
  EXPECT_EQ(bfloat_dot(Floats{1}, Floats{1 + 0x3p-8F}), 1 + 0x1p-6F);
  // In the order of the columns, the 1 would be lost in the large sum.
  EXPECT_EQ(bfloat_dot(Floats{0x1p30F, 0, 1, -0x1p30F}, Floats(4, 1)), 1);
  EXPECT_EQ(bfloat_dot(Floats{0x1p-56F, 1}, Floats{1, 0x1p-56F}), 0);
}

TEST(Scalar, SegmentedAttentionEqualsOneSoftmax) {
  std::vector<Half> halves(1400);
  VisibleCells cells{.first_cell = 100};
  double weighted = 0;
  double total = 0;
  for (size_t i = 0; i < halves.size(); i += 2) {
    halves[i] = to_half(float(std::sin(double(i)) * double(i) / 200));
    halves[i + 1] = to_half(float(i % 7));
    cells.keys.push_back(reinterpret_cast<const uint8_t*>(&halves[i]));
    cells.values.push_back(reinterpret_cast<const uint8_t*>(&halves[i + 1]));
    const double weight = std::exp(1.5 * widen(halves[i]));
    weighted += weight * widen(halves[i + 1]);
    total += weight;
  }
  const float query = 3;
  float out = 0;
  attend({.scale = 0.5F}, 0, {&query, 1}, cells, {&out, 1});
  EXPECT_NEAR(out, weighted / total, 1e-5);
}

}  // namespace
}  // namespace puna::reference
