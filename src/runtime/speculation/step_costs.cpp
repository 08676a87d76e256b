#include "runtime/speculation/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace puna {
namespace {

// Memory bounds a narrow step and arithmetic a wide one. On most CPUs they meet near here.
constexpr double kUsualKneeRows = 4.5;
// How far a slope is from the usual on an unknown machine, and how alike neighbouring slopes are.
constexpr double kSlopeDeviation = 0.3;
constexpr double kSlopeCorrelation = 0.8;
// Each step forgets this share of what is known of the slopes, so that a width is tried again.
constexpr double kForgetting = 0.0005;
// Only steps of different widths tell of the slopes. So costs are taken this many standard
// deviations higher and lower in turns, which varies the width for as long as they are uncertain.
constexpr double kExploration = 1;
// Standard deviations of the log of a step's time: at random, and of the machine's drift in a step.
constexpr double kStepNoise = 0.05;
constexpr double kStepDrift = 0.03;
constexpr double kUnknownVariance = 100;
// A surprise beyond this many standard deviations is put down to the machine, not to the width.
constexpr double kLargestSurprise = 2;
constexpr double kLeastRowCost = 0.01;
// A draft must promise this much, as its chances are estimates.
constexpr double kLeastGain = 1.03;

double usual_slope(int from, int to) {
  return std::log(std::hypot(kUsualKneeRows, to) / std::hypot(kUsualKneeRows, from)) /
         std::log(double(to) / from);
}

double slope_covariance(size_t i, size_t j) {
  return kSlopeDeviation * kSlopeDeviation *
         std::pow(kSlopeCorrelation, std::abs(double(i) - double(j)));
}

}  // namespace

StepCosts::StepCosts() {
  forget(1);
  tabulate();
}

void StepCosts::forget(double share) {
  static const auto kPrior = [] {
    std::pair<Vector, Matrix> prior = {};
    for (size_t i = 1; i < kRows.size(); ++i) {
      prior.first[i] = usual_slope(kRows[i - 1], kRows[i]);
      for (size_t j = 1; j < kRows.size(); ++j) prior.second[i][j] = slope_covariance(i, j);
    }
    return prior;
  }();
  const double kept = std::sqrt(1 - share);
  for (size_t i = 1; i < kRows.size(); ++i) {
    state_[i] = std::lerp(kPrior.first[i], state_[i], kept);
    covariance_[0][i] = covariance_[i][0] *= kept;
    for (size_t j = 1; j < kRows.size(); ++j)
      covariance_[i][j] = std::lerp(covariance_[i][j], kPrior.second[i][j], share);
  }
}

StepCosts::Vector StepCosts::weights_of(int rows) {
  Vector weights = {1};
  for (size_t i = 1; i < kRows.size() && rows > kRows[i - 1]; ++i)
    weights[i] = std::log(double(std::min(rows, kRows[i])) / kRows[i - 1]);
  return weights;
}

void StepCosts::tabulate() {
  const double deviations =
      std::exchange(is_optimistic_, !is_optimistic_) ? -kExploration : kExploration;
  double log_cost = 0;
  double variance = 0;
  const Vector weights = weights_of(kWidestDraftStep);
  costs_[0] = 1;
  for (size_t i = 1; i < kRows.size(); ++i) {
    log_cost += weights[i] * state_[i];
    for (size_t j = 1; j <= i; ++j)
      variance += (j < i ? 2 : 1) * weights[i] * weights[j] * covariance_[i][j];
    costs_[i] = std::max(std::exp(log_cost + deviations * std::sqrt(std::max(0.0, variance))),
                         costs_[i - 1] + (kRows[i] - kRows[i - 1]) * kLeastRowCost);
  }
}

double StepCosts::cost(int rows) const {
  const size_t i = std::lower_bound(kRows.begin() + 1, kRows.end() - 1, rows) - kRows.begin();
  return std::lerp(costs_[i - 1], costs_[i],
                   double(rows - kRows[i - 1]) / (kRows[i] - kRows[i - 1]));
}

// A Kalman filter's update, in which the log of the step's time is the one measurement.
void StepCosts::record(int replies, int rows, double seconds) {
  if (seconds <= 0) replies = 0;
  const bool is_comparable = std::exchange(replies_, replies) == replies;
  if (replies == 0 || rows > kWidestDraftStep) return;
  forget(kForgetting);
  covariance_[0][0] += is_comparable ? kStepDrift * kStepDrift : kUnknownVariance;

  const Vector weights = weights_of(rows);
  const auto weighed = [&](const Vector& values) {
    return std::inner_product(values.begin(), values.end(), weights.begin(), 0.0);
  };
  const double surprise = std::log(seconds) - weighed(state_);
  Vector shared;  // each part's covariance with the measurement
  std::ranges::transform(covariance_, shared.begin(), weighed);
  double variance = weighed(shared) + kStepNoise * kStepNoise;
  const double excess = std::max(0.0, std::pow(surprise / kLargestSurprise, 2) - variance);
  for (double* of_machine : {covariance_[0].data(), shared.data(), &variance})
    *of_machine += excess;
  for (size_t i = 0; i < kRows.size(); ++i) {
    state_[i] += shared[i] * surprise / variance;
    for (size_t j = 0; j < kRows.size(); ++j) covariance_[i][j] -= shared[i] * shared[j] / variance;
  }
  tabulate();
  const double unit = seconds / cost(rows);
  unit_seconds_ = unit_seconds_ > 0 ? unit_seconds_ + (unit - unit_seconds_) / 4 : unit;
}

std::vector<int> choose_lengths(std::span<const std::vector<double>> chances,
                                const StepCosts& costs, double spent, int most_rows) {
  std::vector<std::pair<double, size_t>> all;
  for (size_t reply = 0; reply < chances.size(); ++reply) {
    for (const double chance : chances[reply]) all.emplace_back(chance, reply);
  }
  std::ranges::sort(all, std::greater());
  const auto replies = int(chances.size());
  double tokens = replies;
  double best_rate = kLeastGain * tokens / (costs.cost(replies) + spent);
  int best_count = 0;
  for (int count = 1; count <= std::ssize(all) && replies + count <= most_rows; ++count) {
    const double rate = (tokens += all[count - 1].first) / (costs.cost(replies + count) + spent);
    if (rate <= best_rate) continue;
    best_rate = rate;
    best_count = count;
  }
  std::vector<int> lengths(replies);
  for (int i = 0; i < best_count; ++i) ++lengths[all[i].second];
  return lengths;
}

}  // namespace puna
