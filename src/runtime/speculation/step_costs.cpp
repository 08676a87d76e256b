#include "runtime/speculation/step_costs.h"

#include <algorithm>
#include <cmath>

namespace puna {
namespace {

// Memory bounds a narrow step and arithmetic a wide one. On most CPUs they meet near here.
constexpr double kUsualKneeRows = 4.5;
// A width that noise has made look costly is not tried, so it drifts back to the usual.
constexpr double kDrift = 0.002;
constexpr int kIdleSteps = 50;
constexpr double kLargestSurprise = 1.4;
constexpr double kLeastLearningRate = 0.05;
constexpr double kLeastRowCost = 0.02;
// A draft must promise this much, as its chances are estimates.
constexpr double kLeastGain = 1.03;

double usual_cost(int rows) {
  return std::hypot(1, rows / kUsualKneeRows) / std::hypot(1, 1 / kUsualKneeRows);
}

}  // namespace

StepCosts::StepCosts() { std::ranges::transform(kRows, costs_.begin(), usual_cost); }

double StepCosts::cost(int rows) const {
  double below = 1;
  for (size_t i = 1; i < kRows.size(); ++i) {
    const int gap = kRows[i] - kRows[i - 1];
    const double above = std::max(costs_[i], below + gap * kLeastRowCost);
    if (rows <= kRows[i] || i + 1 == kRows.size())
      return below + (above - below) * (rows - kRows[i - 1]) / gap;
    below = above;
  }
  return below;
}

// The widths that have not been measured yet follow the nearest narrower one, and none that is
// only estimated stays costlier than a wider one.
void StepCosts::scale(int rows, double factor) {
  const auto distance = [&](int other) { return std::abs(other - rows); };
  const size_t nearest = std::ranges::min_element(kRows, {}, distance) - kRows.begin();
  const double step =
      std::pow(factor, std::max(kLeastLearningRate, 1 / std::sqrt(1 + ++measurements_[nearest])));
  costs_[nearest] *= step;
  idle_steps_[nearest] = 0;
  for (size_t i = nearest + 1; i < kRows.size() && measurements_[i] == 0; ++i) costs_[i] *= step;
  for (size_t i = nearest - 1; i > 0 && (measurements_[i] == 0 || idle_steps_[i] > kIdleSteps);
       --i) {
    costs_[i] = std::min(costs_[i], costs_[i + 1] - (kRows[i + 1] - kRows[i]) * kLeastRowCost);
  }
}

void StepCosts::record(int replies, int rows, double seconds) {
  if (replies == 0 || seconds <= 0) {
    last_ = {};
    return;
  }
  if (last_.replies == replies && last_.rows != rows) {
    const double surprise = std::clamp(seconds / last_.seconds * cost(last_.rows) / cost(rows),
                                       1 / kLargestSurprise, kLargestSurprise);
    for (const auto& [width, factor] : {std::pair(rows, surprise), {last_.rows, 1 / surprise}}) {
      if (width > 1) scale(width, factor);
    }
  }
  for (size_t i = 0; i < kRows.size(); ++i) {
    if (++idle_steps_[i] > kIdleSteps) costs_[i] += kDrift * (usual_cost(kRows[i]) - costs_[i]);
  }
  last_ = {replies, rows, seconds};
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
