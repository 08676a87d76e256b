#include "quantize/rounding/encoder.h"

#include <cmath>
#include <numeric>
#include <random>

#include "support/testing.h"
#include "weights/quant/packing.h"
#include "weights/quant/random.h"

namespace puna {
namespace {

constexpr int kColumns = 256;

std::vector<float> normal_values(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

Matrix rows_of(std::vector<float>& values, int width = kColumns) {
  return {values.data(), int(values.size()) / width, width, size_t(width)};
}

std::vector<const Format*> written_formats() {
  std::vector<const Format*> all;
  std::ranges::copy_if(supported_formats(), std::back_inserter(all),
                       [](const Format* format) { return packer_of(*format); });
  return all;
}

class EveryFormat : public ::testing::TestWithParam<const Format*> {
 protected:
  std::vector<float> rounded(std::vector<float> values, std::span<const float> importance = {},
                             const Feedback* feedback = nullptr) {
    std::vector<uint8_t> bytes(format.bytes_for(values.size()));
    encoder.encode(rows_of(values), importance, feedback, dense, bytes.data());
    format.decode(bytes.data(), values);
    return values;
  }

  // `inputs` has a row for each column. `squares` is their own, unless it is given.
  Feedback feedback_for(std::vector<float> inputs, std::vector<float> squares = {}) {
    const int tokens = int(inputs.size()) / kColumns;
    std::vector<float> covariance(triangle_size(kColumns));
    dense.add_to_triangle(covariance, rows_of(inputs, tokens));
    for (size_t i = squares.size(); i < kColumns; ++i)
      squares.push_back(covariance[triangle_size(i) + i]);
    return {covariance, squares, float(tokens), encoder.runs(), dense};
  }

  const Format& format = *GetParam();
  const Encoder encoder{format};
  ThreadPool threads{2};
  Dense dense{threads};
};

TEST_P(EveryFormat, PacksWhatItUnpacks) {
  const std::vector<uint8_t> bytes =
      random_weights(format, int64_t{20} * format.block_weights, 1, 1);
  for (size_t at = 0; at < bytes.size(); at += format.block_bytes) {
    Block block{};
    format.unpack(&bytes[at], block);
    std::vector<uint8_t> again(format.block_bytes);
    packer_of(format)(block, again.data());
    ASSERT_TRUE(std::equal(again.begin(), again.end(), &bytes[at]));
  }
}

// Shannon's bound for normal values is 4^-bits. The formats pay for their scales, and for being
// simple.
TEST_P(EveryFormat, ComesNearTheLeastErrorThatItsBitsAllow) {
  const std::vector<float> exact = normal_values(size_t{16} * kColumns, 1);
  const std::vector<float> decoded = rounded(exact);
  double error = 0;
  for (size_t i = 0; i < exact.size(); ++i)
    error += std::pow(exact[i] - decoded[i], 2) / double(exact.size());
  const double bits = 8.0 * format.block_bytes / format.block_weights;
  EXPECT_LT(error, std::pow(4, 1.35 - bits));
  EXPECT_LT(error, 0.3);
}

TEST_P(EveryFormat, GivesFiniteValuesForAnyFiniteOnes) {
  const Feedback feedback = feedback_for(std::vector<float>(size_t{kColumns} * kColumns));
  for (const float value : {0.0F, 1e-30F, 1e-42F, 0.5F, -3e38F}) {
    for (const float importance : {0.0F, 1.0F}) {
      for (const Feedback* used : {static_cast<const Feedback*>(nullptr), &feedback}) {
        for (const float decoded :
             rounded(std::vector(kColumns, value), std::vector(kColumns, importance), used)) {
          ASSERT_TRUE(std::isfinite(decoded)) << value;
          // The grids of IQ1 lack a run of equal values.
          if (std::abs(value) > 1 || format.coding.grid.index_bits == 12) continue;
          ASSERT_NEAR(decoded, value, 0.01);
        }
      }
    }
  }
}

TEST_P(EveryFormat, ImportanceAndThenFeedbackLowerTheErrorInTheOutput) {
  // Inputs of unequal sizes, which mostly lie along eight directions.
  constexpr int kTokens = 512;
  std::vector<float> inputs = normal_values(size_t{kColumns} * kTokens, 2);
  std::vector<float> causes = normal_values(size_t{kTokens} * 8, 3);
  std::vector<float> effects = normal_values(size_t{kColumns} * 8, 4);
  dense.add_products(rows_of(inputs, kTokens), rows_of(effects, 8), rows_of(causes, 8));
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] *= i / kTokens % 7 == 0 ? 5 : 1;
  std::vector<float> covariance(size_t{kColumns} * kColumns);
  dense.add_products(rows_of(covariance), rows_of(inputs, kTokens), rows_of(inputs, kTokens));
  std::vector<float> importance(kColumns);
  for (size_t i = 0; i < kColumns; ++i) importance[i] = covariance[i * kColumns + i];

  const std::vector<float> exact = normal_values(size_t{24} * kColumns, 5);
  const auto loss = [&](const std::vector<float>& decoded) {
    double sum = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      for (size_t j = 0, row = i / kColumns * kColumns; j < kColumns; ++j) {
        sum += (exact[i] - decoded[i]) * (exact[row + j] - decoded[row + j]) *
               covariance[i % kColumns * kColumns + j];
      }
    }
    return sum;
  };
  const Feedback feedback = feedback_for(inputs);
  const double weighted = loss(rounded(exact, importance));
  EXPECT_LE(weighted,
            loss(rounded(exact)) * (&format == &kMXFP4 ? 1.1 : 1));  // it has few scales to try
  EXPECT_LT(loss(rounded(exact, importance, &feedback)), 0.6 * weighted);
}

// These inputs are unrelated, so all that a small sample shows of their covariance is chance.
TEST_P(EveryFormat, FeedbackDoesNotFitItsSampleAtTheCostOfOtherInputs) {
  constexpr int kTokens = 2 * kColumns;
  const Feedback feedback = feedback_for(normal_values(size_t{kColumns} * kTokens, 2));
  const std::vector<float> exact = normal_values(size_t{24} * kColumns, 5);
  const auto loss = [&](const std::vector<float>& decoded) {
    return std::inner_product(exact.begin(), exact.end(), decoded.begin(), 0.0, std::plus(),
                              [](float a, float b) { return (a - b) * (a - b); });
  };
  const std::vector<float> alike(kColumns, 1);
  EXPECT_LT(loss(rounded(exact, alike, &feedback)), 1.15 * loss(rounded(exact, alike)));
}

// The covariance leaves out most of the few huge tokens, which only the squares show.
TEST_P(EveryFormat, FeedbackSparesAColumnThatAFewTokensDependOn) {
  constexpr int kTokens = 2 * kColumns;
  constexpr size_t kHeavy = 77;
  const std::vector<float> inputs = normal_values(size_t{kColumns} * kTokens, 2);
  const std::vector<float> exact = normal_values(size_t{101} * kColumns, 5);
  const auto error_with = [&](float square) {
    std::vector<float> squares(kColumns, 2 * kTokens);
    squares[kHeavy] *= square;
    const Feedback feedback = feedback_for(inputs, squares);
    const std::vector<float> decoded = rounded(exact, squares, &feedback);
    double sum = 0;
    for (size_t i = kHeavy; i < exact.size(); i += kColumns)
      sum += std::pow(exact[i] - decoded[i], 2);
    return sum;
  };
  // A power of two is too coarse a scale to aim with.
  EXPECT_LT(error_with(1000), (&format == &kMXFP4 ? 1 : 0.5) * error_with(1));
}

INSTANTIATE_TEST_SUITE_P(Written, EveryFormat, ::testing::ValuesIn(written_formats()),
                         [](const auto& test) { return std::string(test.param->name); });

TEST(Dense, ATriangleHasEachProductOnceAndNoGaps) {
  constexpr size_t kSize = 211;
  constexpr size_t kDepth = 50;
  ThreadPool threads(3);
  std::vector<float> source = normal_values(kSize * kDepth, 1);
  std::vector<float> triangle(triangle_size(kSize) + 1, 1);
  Dense(threads).add_to_triangle(triangle, rows_of(source, kDepth));
  const float* next = triangle.data();
  for (size_t i = 0; i < kSize; ++i) {
    const float* row = &source[i * kDepth];
    for (size_t j = 0; j <= i; ++j)
      ASSERT_NEAR(*next++, std::inner_product(row, row + kDepth, &source[j * kDepth], 1.0), 1e-3);
  }
  EXPECT_EQ(*next, 1);
}

TEST(Dense, TheFactorTimesItsTransposeIsTheMatrix) {
  constexpr size_t kSize = 300;
  ThreadPool threads(3);
  Dense dense(threads);
  std::vector<float> source = normal_values(kSize * 700, 1);
  std::vector<float> factor(kSize * kSize);
  const Matrix rows = rows_of(source, 700);
  dense.add_products(rows_of(factor, kSize), rows, rows);
  ASSERT_TRUE(dense.factorise(rows_of(factor, kSize)));
  for (size_t i = 0; i < kSize; i += 7) {
    for (size_t j = 0; j <= i; ++j) {
      const double expected =
          std::inner_product(&source[i * 700], &source[i * 700] + 700, &source[j * 700], 0.0);
      ASSERT_NEAR(std::inner_product(&factor[j * kSize], &factor[j * kSize] + j + 1,
                                     &factor[i * kSize], 0.0),
                  expected, 0.01);
    }
  }
  std::vector<float> indefinite = {1, 0, 2, 1};
  EXPECT_FALSE(dense.factorise(rows_of(indefinite, 2)));
}

}  // namespace
}  // namespace puna
