#pragma once

#include <array>
#include <span>
#include <vector>

namespace puna {

inline constexpr int kWidestDraftStep = 64;  // rows, the replies' own included

// Learns how a step's time grows with its rows. The machine's speed is estimated beside that, and
// may drift, so neither a longer context nor a machine that slows down misleads it.
class StepCosts {
 public:
  StepCosts();

  // `replies` is 0 for a step with any prefill, whose time says nothing of decoding.
  void record(int replies, int rows, double seconds);

  // The time of a step, where one of a single row takes 1.
  double cost(int rows) const;
  // Seconds in the unit of `cost`; 0 before the first step.
  double cost_of_seconds(double seconds) const {
    return unit_seconds_ > 0 ? seconds / unit_seconds_ : 0;
  }

 private:
  static constexpr std::array kRows = {
      1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, kWidestDraftStep};

  using Vector = std::array<double, kRows.size()>;
  using Matrix = std::array<Vector, kRows.size()>;

  // The log of a step's time is the sum of these times `state_`.
  static Vector weights_of(int rows);
  void forget(double share);
  void tabulate();

  // The log of a single row's seconds, and then the slopes of log time over log rows between kRows.
  Vector state_ = {};
  Matrix covariance_ = {};
  Vector costs_ = {};  // at kRows
  int replies_ = 0;    // in the last step
  bool is_optimistic_ = false;
  double unit_seconds_ = 0;
};

// How many tokens of each reply's draft to verify, for the most tokens in the least time. `chances`
// are as DrafterEnsemble gives them. `spent` is what drafting has cost.
std::vector<int> choose_lengths(std::span<const std::vector<double>> chances,
                                const StepCosts& costs, double spent, int most_rows);

}  // namespace puna
