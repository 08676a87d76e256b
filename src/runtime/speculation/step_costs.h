#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace puna {

inline constexpr int kWidestDraftStep = 64;  // rows, the replies' own included

// Learns how a step's time grows with its rows. It compares only steps that follow each other, so
// neither a longer context nor a machine that slows down misleads it.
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

  void scale(int rows, double factor);

  std::array<double, kRows.size()> costs_{};
  std::array<double, kRows.size()> measurements_{};
  std::array<int64_t, kRows.size()> idle_steps_{};
  struct {
    int replies = 0;
    int rows = 0;
    double seconds = 0;
  } last_;
  double unit_seconds_ = 0;
};

// How many tokens of each reply's draft to verify, for the most tokens in the least time. `chances`
// are as DrafterEnsemble gives them. `spent` is what drafting has cost.
std::vector<int> choose_lengths(std::span<const std::vector<double>> chances,
                                const StepCosts& costs, double spent, int most_rows);

}  // namespace puna
