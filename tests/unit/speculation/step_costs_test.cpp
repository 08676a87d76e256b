#include "runtime/speculation/step_costs.h"

#include <cmath>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace puna {
namespace {

using ::testing::ElementsAre;

// Steps of many widths, on a machine that is noisy and comes to be three times as slow.
StepCosts learned(double (*true_cost)(int rows)) {
  std::mt19937 random(1);
  StepCosts costs;
  for (int step = 0; step < 400; ++step) {
    const int rows = std::array{1, 1, 2, 3, 4, 8, 16}[random() % 7];
    const double noise = random() % 50 == 0 ? 5 : 0.95 + double(random() % 100) / 1000;
    costs.record(1, rows, 0.01 * true_cost(rows) * noise * (1 + step / 200.0));
  }
  return costs;
}

double flat(int rows) { return 1 + 0.03 * (rows - 1); }
double steep(int rows) { return 1 + 0.8 * (rows - 1); }

TEST(StepCosts, LearnsWhatWiderStepsCost) {
  for (const auto true_cost : {flat, steep}) {
    const StepCosts costs = learned(true_cost);
    for (const int rows : {1, 2, 4, 8, 16})
      EXPECT_NEAR(costs.cost(rows) / true_cost(rows), 1, 0.2) << rows;
  }
}

// The tokens for each unit of time, where one reply's draft tokens are each accepted at this rate.
double speed_with(double (*true_cost)(int rows), double rate) {
  std::vector<double> chances(32);
  for (size_t i = 0; i < chances.size(); ++i) chances[i] = std::pow(rate, i + 1);
  std::mt19937 random(1);
  StepCosts costs;
  double tokens = 0;
  double time = 0;
  for (int step = 0; step < 500; ++step) {
    const int length = choose_lengths({&chances, 1}, costs, 0, 64)[0];
    tokens += std::accumulate(chances.begin(), chances.begin() + length, 1.0);
    time += true_cost(1 + length);
    costs.record(1, 1 + length, true_cost(1 + length) * (0.9 + double(random() % 100) / 500));
  }
  return tokens / time;
}

TEST(StepCosts, FindsTheBestWidthFromTheStepsThatItChooses) {
  EXPECT_GT(speed_with(steep, 0.4), 0.98);  // any draft loses, as with many experts
  EXPECT_GT(speed_with(flat, 0.4), 1.45);   // the best is 1.49, at 4 rows
  EXPECT_GT(speed_with(flat, 0.95), 8);     // the best is 8.42, at 27 rows
}

TEST(ChooseLengths, ChecksWhatIsLikelyToPayForItsRow) {
  const std::vector<std::vector<double>> likely = {{0.6, 0.36, 0.2, 0.01}};
  EXPECT_THAT(choose_lengths(likely, learned(flat), 0, 64), ElementsAre(3));
  EXPECT_THAT(choose_lengths(likely, learned(flat), 0, 3), ElementsAre(2));
  EXPECT_THAT(choose_lengths(likely, learned(steep), 0, 64), ElementsAre(0));
  const std::vector<std::vector<double>> two = {{0.05}, {0.9, 0.8}};
  EXPECT_THAT(choose_lengths(two, StepCosts(), 0, 64), ElementsAre(0, 2));
}

TEST(ChooseLengths, LeavesAFullStepAlone) {
  const std::vector<std::vector<double>> crowd(24, {0.7, 0.5});
  EXPECT_EQ(choose_lengths(crowd, StepCosts(), 0, 64), std::vector(24, 0));
}

}  // namespace
}  // namespace puna
