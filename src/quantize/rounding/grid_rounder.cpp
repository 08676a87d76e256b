// The rounder for the i-quants (IQ1 to IQ3), in which a run of weights is an entry of a codebook.
#include <cmath>
#include <numeric>
#include <vector>

#include "base/numbers.h"
#include "quantize/rounding/lanes.h"
#include "quantize/rounding/rounder.h"

namespace puna {
namespace {

using namespace rounding::portable;

constexpr int kRun = 8;
// A search tries the entries that are nearest to the values when each is rounded alone.
constexpr int kNeighbours = 12;
// The scales that are tried, as multiples of a group's `usual_scale`.
constexpr std::array kScaleFactors = {0.75F, 0.87F, 1.0F, 1.15F, 1.35F, 1.7F};

using Eight = std::array<Floats, 2>;

Eight load(const float* values) {
  Eight eight;
  std::memcpy(eight.data(), values, sizeof eight);
  return eight;
}

template <typename Vector>
auto total(Vector lanes) {
  return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

// Finds the least of some costs without a branch, by keeping each one's index in its lowest bits.
class Cheapest {
 public:
  void add(Floats costs) {
    const Ints keys = (Ints(costs) & (INT32_MAX - kPlaceBits)) | places_;
    keys_ = keys < keys_ ? keys : keys_;
    places_ += kLanes;
  }
  int place() const { return key() & kPlaceBits; }
  float cost() const { return std::bit_cast<float>(key() & ~kPlaceBits); }

 private:
  static constexpr int32_t kPlaceBits = 15;

  int32_t key() const {
    return std::min(std::min(keys_[0], keys_[1]), std::min(keys_[2], keys_[3]));
  }

  Ints keys_ = Ints{} + INT32_MAX;
  Ints places_ = {0, 1, 2, 3};
};

// Finds the nearest codebook entry, once signs or the offset have been taken out.
class GridSearch {
 public:
  explicit GridSearch(const Coding& coding) : span_(coding.grid.span) {
    const Grid& grid = coding.grid;
    for (int index = 0; index < 1 << (grid.index_bits - (grid.has_signs ? 0 : 1)); ++index) {
      Eight& entry = entries_.emplace_back();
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
  const Eight& entry(int index) const { return entries_[index]; }

  // For an entry of `kHalves` vectors. Returns the index, and adds its error to `error`.
  template <int kHalves>
  int nearest(const Floats* targets, const Floats* weights, float& error) const {
    Ints cell = {};
    for (size_t i = 1; i < levels_.size(); ++i) {
      for (int half = 0; half < kHalves; ++half)
        cell += (targets[half] > (levels_[i - 1] + levels_[i]) / 2) & strides_[half];
    }
    const auto& near = neighbours_[total(cell)];
    Cheapest cheapest;
    for (int first = 0; first < kNeighbours; first += kLanes) {
      const auto of = [&](int i) { return misses<kHalves>(targets, weights, near[first + i]); };
      cheapest.add(pair_sums(pair_sums(of(0), of(1)), pair_sums(of(2), of(3))));
    }
    error += cheapest.cost();
    return near[cheapest.place()];
  }

 private:
  static Floats pair_sums(Floats a, Floats b) {
    return Floats{a[0], a[2], b[0], b[2]} + Floats{a[1], a[3], b[1], b[3]};
  }

  template <int kHalves>
  Floats misses(const Floats* targets, const Floats* weights, size_t index) const {
    const auto of = [&](int half) {
      const Floats miss = targets[half] - entries_[index][half];
      return weights[half] * miss * miss;
    };
    return kHalves == 1 ? of(0) : of(0) + of(1);
  }

  void find_neighbours() {
    size_t cells = 1;
    for (int i = 0; i < span_; ++i, cells *= levels_.size())
      strides_[i / kLanes][i % kLanes] = int(cells);
    const Eight ones = {splat(1), splat(1)};
    std::vector<std::pair<float, uint16_t>> all(entries_.size());
    for (size_t cell = 0; cell < cells; ++cell) {
      Eight centre{};
      for (size_t i = 0, rest = cell; i < size_t(span_); ++i, rest /= levels_.size()) {
        centre[i / kLanes][i % kLanes] = levels_[rest % levels_.size()];
      }
      for (size_t i = 0; i < all.size(); ++i)
        all[i] = {total(misses<2>(centre.data(), ones.data(), i)), i};
      std::partial_sort(all.begin(), all.begin() + kNeighbours, all.end());
      auto& own = neighbours_.emplace_back();
      for (int i = 0; i < kNeighbours; ++i) own[i] = all[i].second;
    }
  }

  int span_;
  float size_;  // the root mean square of all values
  std::vector<Eight> entries_;
  std::vector<float> levels_;
  std::array<Ints, 2> strides_ = {};  // of each value's level, among the cells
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

  void round_super_block(const float* values, const float* importance,
                         Block* block) const override {
    const auto weights = weigh(values, importance);
    const size_t size = coding_.group;
    float scales[16] = {};
    for (int i = 0; i < coding_.groups(); ++i)
      scales[i] = fit_scale(values + i * size, &weights[i * size]);
    share(*std::max_element(scales, scales + coding_.groups()), *block);
    float decoded[32];
    for (int i = 0; i < coding_.groups(); ++i) {
      choose_multiple(values + i * size, &weights[i * size], scales[i], i, *block);
      round(values + i * size, &weights[i * size], i * coding_.group, coding_.group, *block,
            decoded);
    }
  }

  void fit_shared(const float* values, const float* /*importance*/, Block* block) const override {
    float largest = 0;
    for (int at = 0; at < kSuperBlock; at += coding_.group) {
      const float usual = usual_scale(values + at);
      largest = std::max({largest, usual, reaching_scale(values + at, usual)});
    }
    share(largest, *block);
  }

  void fit_group(const GroupOfRows& group) const override {
    const auto weights = weigh(group.values, group.importance);
    for (int row = 0, at = 0; row < group.rows; ++row, at += coding_.group) {
      const float scale = fit_scale(group.values + at, &weights[at]);
      choose_multiple(group.values + at, &weights[at], scale, group.index, *group.blocks[row]);
    }
  }

  void round(const float* values, const float* weights, int at, int count, Block& block,
             float* decoded) const override {
    const float scale = block.group_scale(coding_, at / coding_.group);
    for (int done = 0; done < count; done += kRun) {
      uint16_t* indices = &block.indices[(at + done) / coding_.grid.span];
      const float offset = !shares_offset_ ? 0 : (*indices & kOffsetBit) != 0 ? -1 : 1;
      const Run run = round_run(load(values + done), load(weights + done), scale, offset);
      std::copy_n(run.indices, kRun / coding_.grid.span, indices);
      for (int i = 0; i < kRun; ++i) {
        const float level = run.levels[i / kLanes][i % kLanes];
        block.codes[at + done + i] = level < 0 ? 8 : 0;  // the packer reads only the signs
        decoded[done + i] = scale * level;
      }
    }
  }

 private:
  static constexpr uint16_t kOffsetBit = 1 << 11;

  static std::array<float, kSuperBlock> weigh(const float* values, const float* importance) {
    const float squares = std::inner_product(values, values + kSuperBlock, values, 0.0F);
    const float inverse = squares > 1e-30F ? kLargeWeightBonus * kSuperBlock / squares : 0;
    std::array<float, kSuperBlock> weights{};
    for (int i = 0; i < kSuperBlock; ++i)
      weights[i] = (1 + values[i] * values[i] * inverse) * (importance ? importance[i] : 1);
    return weights;
  }

  struct Run {
    uint16_t indices[2] = {};
    Eight levels = {};
    float error = 0;  // in levels
  };
  struct Trial {
    float error = 0;
    float products = 0;
    float squares = 0;
    float offset = 0;
  };

  Run with_signs(const Eight& values, const Eight& weights, float inverse) const {
    std::array<Ints, 2> is_negative = {values[0] < 0, values[1] < 0};
    if (has_even_signs_) {
      Cheapest cheapest;
      for (int half = 0; half < 2; ++half) cheapest.add(weights[half] * magnitude(values[half]));
      const int is_odd = -(total(is_negative[0] + is_negative[1]) & 1);
      for (int half = 0; half < 2; ++half)
        is_negative[half] ^= (Ints{0, 1, 2, 3} + half * kLanes == cheapest.place()) & is_odd;
    }
    const auto signed_as = [&](Floats some, int half) {
      return Floats(Ints(some) ^ (is_negative[half] & INT32_MIN));
    };
    const Eight targets = {signed_as(values[0] * inverse, 0), signed_as(values[1] * inverse, 1)};
    Run run;
    if (coding_.grid.span == kRun) {
      run.indices[0] = search_.nearest<2>(targets.data(), weights.data(), run.error);
      run.levels = search_.entry(run.indices[0]);
    } else {
      for (int half = 0; half < 2; ++half) {
        run.indices[half] = search_.nearest<1>(&targets[half], &weights[half], run.error);
        run.levels[half] = search_.entry(run.indices[half])[0];
      }
    }
    run.levels = {signed_as(run.levels[0], 0), signed_as(run.levels[1], 1)};
    return run;
  }

  Run with_offset(const Eight& values, const Eight& weights, float inverse, float offset) const {
    const Eight targets = {values[0] * inverse - offset, values[1] * inverse - offset};
    Run run;
    const int index = search_.nearest<2>(targets.data(), weights.data(), run.error);
    run.indices[0] = index | (offset < 0 ? kOffsetBit : 0);
    run.levels = {search_.entry(index)[0] + offset, search_.entry(index)[1] + offset};
    return run;
  }

  // With an offset of 0, both offsets are tried.
  Run round_run(const Eight& values, const Eight& weights, float scale, float offset) const {
    const float inverse = scale > 1e-20F ? 1 / scale : 0;
    if (coding_.grid.has_signs) return with_signs(values, weights, inverse);
    if (offset != 0) return with_offset(values, weights, inverse, offset);
    const Run above = with_offset(values, weights, inverse, 1);
    const Run below = with_offset(values, weights, inverse, -1);
    return below.error < above.error ? below : above;
  }

  Trial try_scale(const float* values, const float* weights, float scale) const {
    const auto with = [&](float offset) {
      Floats products = {};
      Floats squares = {};
      for (int at = 0; at < coding_.group; at += kRun) {
        const Eight exact = load(values + at);
        const Eight weight = load(weights + at);
        const Eight levels = round_run(exact, weight, scale, offset).levels;
        for (int half = 0; half < 2; ++half) {
          products += weight[half] * levels[half] * exact[half];
          squares += weight[half] * levels[half] * levels[half];
        }
      }
      Trial trial{.products = total(products), .squares = total(squares), .offset = offset};
      trial.error = scale * (scale * trial.squares - 2 * trial.products);  // less a constant
      return trial;
    };
    const auto is_closer = [](const Trial& a, const Trial& b) { return a.error < b.error; };
    return shares_offset_ ? std::min(with(1), with(-1), is_closer) : with(0);
  }

  // The scale at which a group has the same RMS as the codebook's entries.
  float usual_scale(const float* values) const {
    const float squares = std::inner_product(values, values + coding_.group, values, 0.0F);
    return std::sqrt(squares / float(coding_.group)) / search_.size();
  }

  // The scale at which the codebook just reaches a group's largest magnitude.
  float reaching_scale(const float* values, float usual) const {
    float furthest = 0;
    for (int i = 0; i < coding_.group; ++i) furthest = std::max(furthest, std::abs(values[i]));
    // Values of one size fit the entry that is all ones, which is far from the others.
    const bool is_flat = furthest < 1.2F * usual * search_.size();
    return furthest / (is_flat ? search_.lowest() : search_.highest());
  }

  void share(float largest_scale, Block& block) const {
    block.scale = to_finite_half(largest_scale / (most_multiple_ * coding_.unit));
  }

  void choose_multiple(const float* values, const float* weights, float scale, int group,
                       Block& block) const {
    const float step = widen(block.scale) * coding_.unit;
    const float exact = step > 0 ? std::clamp(scale / step, 1.0F, most_multiple_ - 1) : 1;
    const int below = (int(exact) - 1) | 1;
    const Trial low = try_scale(values, weights, float(below) * step);
    const Trial high = try_scale(values, weights, float(below + 2) * step);
    const bool is_high = high.error < low.error;
    block.scale_multiples[group] = int8_t(below + (is_high ? 2 : 0));
    if (!shares_offset_) return;
    // For `round`, which keeps that bit.
    const size_t runs = coding_.group / kRun;
    std::fill_n(&block.indices[group * runs], runs,
                (is_high ? high : low).offset < 0 ? kOffsetBit : 0);
  }

  float fit_scale(const float* values, const float* weights) const {
    const float usual = usual_scale(values);
    float best = 0;
    float most_gain = 0;
    std::array<float, kScaleFactors.size() + 1> tries = {reaching_scale(values, usual)};
    for (size_t i = 0; i < kScaleFactors.size(); ++i) tries[i + 1] = usual * kScaleFactors[i];
    for (const float start : tries) {
      const Trial trial = try_scale(values, weights, start);
      const float scale = trial.squares > 0 ? trial.products / trial.squares : 0;
      if (scale <= 0 || scale * trial.products <= most_gain) continue;
      // A tie goes to the first, which the scale that groups share was made for.
      most_gain = scale * trial.products * (1 + 1e-6F);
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
