// For the formats in which a run of weights is an entry of a grid.
#include <cmath>
#include <numeric>
#include <vector>

#include "base/numbers.h"
#include "quantize/lanes.h"
#include "quantize/rounder.h"

namespace puna {
namespace {

using namespace rounding::portable;

constexpr int kRun = 8;
// A search tries the entries that are nearest to the values when each is rounded alone.
constexpr int kNeighbours = 12;
// Of the scale at which a group is as large as the grid's entries are, on average.
constexpr std::array kScaleFactors = {0.75F, 0.87F, 1.0F, 1.15F, 1.35F, 1.7F};

// Finds entries without their signs, or their offset.
class GridSearch {
 public:
  explicit GridSearch(const Coding& coding) : span_(coding.grid.span) {
    const Grid& grid = coding.grid;
    for (int index = 0; index < 1 << (grid.index_bits - (grid.has_signs ? 0 : 1)); ++index) {
      Entry& entry = entries_.emplace_back();
      for (int i = 0; i < span_; ++i) {
        const auto value = float(coding.value(grid.entries[index] >> (i % 4 * 8 + i / 4 * 4) & 15));
        entry[i / kLanes][i % kLanes] = value - (grid.has_signs ? 0 : 1);
        levels_.push_back(entry[i / kLanes][i % kLanes]);
      }
    }
    const double squares = std::inner_product(levels_.begin(), levels_.end(), levels_.begin(), 0.0);
    size_ = float(std::sqrt(squares / double(levels_.size())));
    std::ranges::sort(levels_);
    levels_.erase(std::unique(levels_.begin(), levels_.end()), levels_.end());
    find_neighbours();
  }

  float size() const { return size_; }
  float lowest() const { return std::abs(levels_.front()); }
  float highest() const { return levels_.back(); }
  float value(int index, int i) const { return entries_[index][i / kLanes][i % kLanes]; }

  // Returns the index, and adds its error to `error`.
  int nearest(const float* targets, const float* weights, float& error) const {
    Entry wanted{};
    Entry weight{};
    std::memcpy(wanted.data(), targets, span_ * sizeof(float));
    std::memcpy(weight.data(), weights, span_ * sizeof(float));
    Ints steps[2] = {};
    for (size_t i = 1; i < levels_.size(); ++i) {
      for (int half = 0; half < 2; ++half)
        steps[half] -= wanted[half] > (levels_[i - 1] + levels_[i]) / 2;
    }
    size_t cell = 0;
    for (int i = span_ - 1; i >= 0; --i)
      cell = cell * levels_.size() + steps[i / kLanes][i % kLanes];
    int best = neighbours_[cell][0];
    float least = INFINITY;
    for (const int index : neighbours_[cell]) {
      const float own = distance(wanted, weight, index);
      best = own < least ? index : best;
      least = std::min(own, least);
    }
    error += least;
    return best;
  }

 private:
  using Entry = std::array<Floats, 2>;

  float distance(const Entry& wanted, const Entry& weight, size_t index) const {
    const Floats low = wanted[0] - entries_[index][0];
    const Floats high = wanted[1] - entries_[index][1];
    const Floats sums = weight[0] * low * low + weight[1] * high * high;
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }

  void find_neighbours() {
    size_t cells = 1;
    for (int i = 0; i < span_; ++i) cells *= levels_.size();
    std::vector<std::pair<float, uint16_t>> all(entries_.size());
    for (size_t cell = 0; cell < cells; ++cell) {
      Entry centre{};
      for (size_t i = 0, rest = cell; i < size_t(span_); ++i, rest /= levels_.size()) {
        centre[i / kLanes][i % kLanes] = levels_[rest % levels_.size()];
      }
      for (size_t i = 0; i < all.size(); ++i)
        all[i] = {distance(centre, {splat(1), splat(1)}, i), i};
      std::partial_sort(all.begin(), all.begin() + kNeighbours, all.end());
      auto& own = neighbours_.emplace_back();
      for (int i = 0; i < kNeighbours; ++i) own[i] = all[i].second;
    }
  }

  int span_;
  float size_;  // the root mean square of all values
  std::vector<Entry> entries_;
  std::vector<float> levels_;
  std::vector<std::array<uint16_t, kNeighbours>> neighbours_;
};

class GridRounder final : public Rounder {
 public:
  explicit GridRounder(const Format& format)
      : coding_(format.coding),
        search_(coding_),
        has_even_signs_(&format == &kIQ2_XXS || &format == &kIQ2_XS || &format == &kIQ3_XXS),
        shares_offset_(&format == &kIQ1_S),
        most_multiple_(coding_.grid.has_signs ? 31 : 15) {}

  int unit() const override { return kRun; }

  void fit(const float* values, const float* importance, Block* block) const override {
    const auto all_weights = weigh(values, importance);
    const float* weights = all_weights.data();
    const size_t size = coding_.group;
    float scales[16];
    for (int i = 0; i < coding_.groups(); ++i)
      scales[i] = fit_scale(values + i * size, weights + i * size);
    block->scale = to_finite_half(*std::max_element(scales, scales + coding_.groups()) /
                                  (most_multiple_ * coding_.unit));
    const float step = widen(block->scale) * coding_.unit;
    for (int i = 0; i < coding_.groups(); ++i) {
      const float exact = step > 0 ? std::clamp(scales[i] / step, 1.0F, most_multiple_ - 1) : 1;
      const int below = (int(exact) - 1) | 1;
      const Trial low = try_scale(values + i * size, weights + i * size, float(below) * step);
      const Trial high = try_scale(values + i * size, weights + i * size, float(below + 2) * step);
      const bool is_high = high.error < low.error;
      block->scale_multiples[i] = int8_t(below + (is_high ? 2 : 0));
      // For `round`, which keeps that bit.
      std::fill_n(&block->indices[i * size / kRun], size / kRun,
                  (is_high ? high : low).offset < 0 ? kOffsetBit : 0);
    }
  }

  void round(const float* values, const float* weights, int at, int count, Block& block,
             float* decoded) const override {
    const float scale = block.group_scale(coding_, at / coding_.group);
    for (int done = 0; done < count; done += kRun) {
      uint16_t* indices = &block.indices[(at + done) / coding_.grid.span];
      const float offset = !shares_offset_ ? 0 : (*indices & kOffsetBit) != 0 ? -1 : 1;
      const Run run = round_run(values + done, weights + done, scale, offset);
      std::copy_n(run.indices, kRun / coding_.grid.span, indices);
      for (int i = 0; i < kRun; ++i) {
        block.codes[at + done + i] = run.levels[i] < 0 ? 8 : 0;  // the packer reads only the signs
        decoded[done + i] = scale * run.levels[i];
      }
    }
  }

  void round_stretch(const float* values, const float* importance, Block* block) const override {
    const auto weights = weigh(values, importance);
    float decoded[32];
    for (int at = 0; at < kStretch; at += coding_.group)
      round(values + at, &weights[at], at, coding_.group, *block, decoded);
  }

 private:
  static constexpr uint16_t kOffsetBit = 1 << 11;

  static std::array<float, kStretch> weigh(const float* values, const float* importance) {
    const float squares = std::inner_product(values, values + kStretch, values, 0.0F);
    const float inverse = squares > 1e-30F ? kLargeWeightBonus * kStretch / squares : 0;
    std::array<float, kStretch> weights{};
    for (int i = 0; i < kStretch; ++i)
      weights[i] = (1 + values[i] * values[i] * inverse) * (importance ? importance[i] : 1);
    return weights;
  }

  struct Run {
    uint16_t indices[2] = {};
    float levels[kRun] = {};
    float error = 0;  // in levels
  };
  struct Trial {
    float error = 0;
    float products = 0;
    float squares = 0;
    float offset = 0;
  };

  Run with_signs(const float* values, const float* weights, float inverse) const {
    float signs[kRun];
    float targets[kRun];
    int negatives = 0;
    int cheapest = 0;
    for (int i = 0; i < kRun; ++i) {
      signs[i] = values[i] < 0 ? -1 : 1;
      negatives += values[i] < 0 ? 1 : 0;
      targets[i] = std::abs(values[i]) * inverse;
      if (weights[i] * targets[i] < weights[cheapest] * targets[cheapest]) cheapest = i;
    }
    if (has_even_signs_ && negatives % 2 != 0) {
      signs[cheapest] *= -1;
      targets[cheapest] *= -1;
    }
    Run run;
    for (int first = 0, span = coding_.grid.span; first < kRun; first += span) {
      const int index = run.indices[first / span] =
          search_.nearest(targets + first, weights + first, run.error);
      for (int i = 0; i < span; ++i)
        run.levels[first + i] = signs[first + i] * search_.value(index, i);
    }
    return run;
  }

  Run with_offset(const float* values, const float* weights, float inverse, float offset) const {
    float targets[kRun];
    for (int i = 0; i < kRun; ++i) targets[i] = values[i] * inverse - offset;
    Run run;
    const int index = search_.nearest(targets, weights, run.error);
    run.indices[0] = index | (offset < 0 ? kOffsetBit : 0);
    for (int i = 0; i < kRun; ++i) run.levels[i] = search_.value(index, i) + offset;
    return run;
  }

  // An offset of 0 is for the run to choose.
  Run round_run(const float* values, const float* weights, float scale, float offset) const {
    const float inverse = scale > 1e-20F ? 1 / scale : 0;
    if (coding_.grid.has_signs) return with_signs(values, weights, inverse);
    if (offset != 0) return with_offset(values, weights, inverse, offset);
    const Run above = with_offset(values, weights, inverse, 1);
    const Run below = with_offset(values, weights, inverse, -1);
    return below.error < above.error ? below : above;
  }

  Trial try_scale(const float* values, const float* weights, float scale) const {
    const auto with = [&](float offset) {
      Trial trial{.offset = offset};
      for (int at = 0; at < coding_.group; at += kRun) {
        const Run run = round_run(values + at, weights + at, scale, offset);
        for (int i = 0; i < kRun; ++i) {
          trial.products += weights[at + i] * run.levels[i] * values[at + i];
          trial.squares += weights[at + i] * run.levels[i] * run.levels[i];
        }
      }
      trial.error = scale * (scale * trial.squares - 2 * trial.products);  // less a constant
      return trial;
    };
    const auto is_closer = [](const Trial& a, const Trial& b) { return a.error < b.error; };
    return shares_offset_ ? std::min(with(1), with(-1), is_closer) : with(0);
  }

  float fit_scale(const float* values, const float* weights) const {
    const float squares = std::inner_product(values, values + coding_.group, values, 0.0F);
    const float usual = std::sqrt(squares / float(coding_.group)) / search_.size();
    float best = 0;
    float most_gain = 0;
    const auto by_size = [](float value) { return std::abs(value); };
    const float furthest =
        std::abs(std::ranges::max(std::span(values, coding_.group), {}, by_size));
    // Values of one size fit the entry that is all ones, which is far from the others.
    const bool is_flat = furthest < 1.2F * usual * search_.size();
    std::array<float, kScaleFactors.size() + 1> tries = {
        furthest / (is_flat ? search_.lowest() : search_.highest())};
    for (size_t i = 0; i < kScaleFactors.size(); ++i) tries[i + 1] = usual * kScaleFactors[i];
    for (const float start : tries) {
      const Trial trial = try_scale(values, weights, start);
      const float scale = trial.squares > 0 ? trial.products / trial.squares : 0;
      if (scale <= 0 || scale * trial.products <= most_gain) continue;
      most_gain = scale * trial.products;
      best = scale;
    }
    return best;
  }

  const Coding coding_;
  const GridSearch search_;
  const bool has_even_signs_;
  const bool shares_offset_;  // among the runs of a group
  const float most_multiple_;
};

}  // namespace

std::unique_ptr<Rounder> make_grid_rounder(const Format& format) {
  return std::make_unique<GridRounder>(format);
}

}  // namespace puna
