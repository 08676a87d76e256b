#pragma once

// The rounder for formats in which each weight has its own code: Q4_0, the K-quants, IQ4 and so on.
// A SIMD lane holds one group of weights, so the result is the same for any number of lanes. This
// file is compiled for two instruction sets.
#include <cmath>
#include <vector>

#include "quantize/rounding/lanes.h"
#include "quantize/rounding/rounder.h"

namespace puna::rounding::PUNA_ISA {

// The search for a scale moves a group's largest weight by up to a level, in this many steps each
// way.
inline constexpr int kSteps = 6;
// For the formats that llama.cpp rounds with no search at all, unless it is given importance.
inline constexpr int kQuickSteps = 1;

struct Groups {
  Floats values[32];
  Floats weights[32];
};

struct Fit {
  Floats scale;
  Floats minimum;
  Floats error;

  void keep_better(const Fit& other) {
    const Ints is_better = other.error < error;
    scale = is_better ? other.scale : scale;
    minimum = is_better ? other.minimum : minimum;
    error = is_better ? other.error : error;
  }
};

template <bool kHasTable>
class LevelRounder final : public Rounder {
 public:
  explicit LevelRounder(const Format& format)
      : coding_(format.coding),
        lowest_(float(-coding_.zero)),
        highest_(float(coding_.highest_level() - coding_.zero)),
        most_multiple_(coding_.multiples == Multiples::nibble     ? 15
                       : coding_.multiples == Multiples::six_bits ? 63
                       : &format == &kQ6_K                        ? 127
                                                                  : 31) {
    for (int half = 0; kHasTable && half <= 2 * coding_.highest_level(); ++half) {
      const auto distance = [&](int level) { return std::abs(4 * level - (2 * half + 1)); };
      const auto* nearest = std::ranges::min_element(coding_.table, {}, distance);
      codes_.push_back(uint8_t(nearest - coding_.table.begin()));
      values_.push_back(float(coding_.value(codes_.back())));
    }
  }

  int unit() const override { return 1; }

  void round_super_block(const float* values, const float* importance,
                         Block* blocks) const override {
    fit_super_block(values, importance, blocks);
    float decoded[32];
    for (int first = 0; first < kSuperBlock; first += coding_.block, ++blocks) {
      for (int at = 0; at < coding_.block; at += coding_.group)
        round(values + first + at, nullptr, at, coding_.group, *blocks, decoded);
    }
  }

  void fit_shared(const float* values, const float* importance, Block* blocks) const override {
    if (coding_.multiples != Multiples::none) fit_super_block(values, importance, blocks);
  }

  void fit_group(const GroupOfRows& group) const override {
    for (int first = 0; first < group.rows; first += kLanes) {
      Block* const* blocks = &group.blocks[first];
      const int count = std::min(kLanes, group.rows - first);
      Groups groups = {};
      load(group.values + first * coding_.group, group.importance + first * coding_.group, groups);
      Fit best = fit(groups, kSteps);
      if (coding_.multiples != Multiples::none) {
        Floats scale = {};
        Floats minimum = {};
        for (int lane = 0; lane < count; ++lane) {
          scale[lane] = widen(blocks[lane]->scale);
          minimum[lane] = widen(blocks[lane]->minimum);
        }
        best = in_multiples(groups, best, scale, minimum);
      }
      for (int lane = 0; lane < count; ++lane) store(best, lane, group.index, *blocks[lane]);
    }
  }

  void round(const float* values, const float* /*weights*/, int at, int count, Block& block,
             float* decoded) const override {
    const float scale = block.group_scale(coding_, at / coding_.group);
    const float minimum =
        coding_.has_minimum ? block.group_minimum(coding_, at / coding_.group) : 0;
    const float inverse = std::abs(scale) > 1e-30F ? 1 / scale : 0;
    const float lowest = lowest_;
    const float range = highest_ - lowest;
    uint8_t* __restrict codes = &block.codes[at];
    for (int i = 0; i < count; ++i) {
      const float exact = (values[i] + minimum) * inverse - lowest;
      const float level = std::min(range, std::max(0.0F, exact));
      const int nearest = int(kHasTable ? 2 * level : level + 0.5F);
      codes[i] = kHasTable ? codes_[nearest] : uint8_t(nearest);
      decoded[i] = scale * (kHasTable ? values_[nearest] : float(nearest) + lowest) - minimum;
    }
  }

 private:
  void fit_super_block(const float* values, const float* importance, Block* blocks) const {
    const int count = kSuperBlock / coding_.group / kLanes;
    const bool has_multiples = coding_.multiples != Multiples::none;
    const bool is_quick = importance == nullptr && !has_multiples && !kHasTable;
    const int steps = !is_quick ? kSteps : coding_.bits == 8 ? 0 : kQuickSteps;
    Groups groups[16 / kLanes];
    Fit fits[16 / kLanes];
    for (int i = 0; i < count; ++i) {
      const int at = i * kLanes * coding_.group;
      load(values + at, importance == nullptr ? nullptr : importance + at, groups[i]);
      fits[i] = fit(groups[i], steps);
    }
    if (has_multiples) {
      store_shared(fits, count, *blocks);
      for (int i = 0; i < count; ++i) {
        fits[i] = in_multiples(groups[i], fits[i], splat(widen(blocks->scale)),
                               splat(widen(blocks->minimum)));
      }
    }
    for (int i = 0; i < count * kLanes; ++i)
      store(fits[i / kLanes], i % kLanes, i, blocks[has_multiples ? 0 : i]);
  }

  void load(const float* values, const float* importance, Groups& groups) const {
    Floats squares = {};
    for (int i = 0; i < coding_.group; ++i) {
      groups.values[i] = strided(values + i, coding_.group);
      squares += groups.values[i] * groups.values[i];
    }
    // An error in a large weight does more harm than its square says.
    const Floats inverse = ratio(splat(float(coding_.group) * kLargeWeightBonus), squares);
    for (int i = 0; i < coding_.group; ++i) {
      groups.weights[i] = 1 + groups.values[i] * groups.values[i] * inverse;
      if (importance != nullptr) groups.weights[i] *= strided(importance + i, coding_.group);
    }
  }

  Floats nearest(Floats exact) const {
    exact = lower(higher(exact, splat(lowest_)), splat(highest_));
    if (!kHasTable) return nearest_whole(exact);
    const Ints at = __builtin_convertvector(2 * (exact - lowest_), Ints);
    for (int lane = 0; lane < kLanes; ++lane) exact[lane] = values_[at[lane]];
    return exact;
  }

  Fit judged(const Groups& groups, Floats scale, Floats minimum) const {
    const Floats inverse = ratio(splat(1), scale);
    Floats error = {};
    for (int i = 0; i < coding_.group; ++i) {
      const Floats shifted = groups.values[i] + minimum;
      const Floats miss = shifted - scale * nearest(shifted * inverse);
      error += groups.weights[i] * miss * miss;
    }
    return {scale, minimum, error};
  }

  Fit fit(const Groups& groups, int steps) const {
    return coding_.has_minimum ? fit_with_minimum(groups, steps) : fit_scale(groups, steps);
  }

  Fit fit_scale(const Groups& groups, int steps) const {
    Floats furthest = {};
    for (int i = 0; i < coding_.group; ++i) {
      furthest = magnitude(groups.values[i]) > magnitude(furthest) ? groups.values[i] : furthest;
    }
    Fit best{.error = splat(INFINITY)};
    if (coding_.scale_type == ScaleType::exponent) {
      constexpr int32_t kExponentBits = 0x7F800000;
      const auto power = Floats(Ints(magnitude(furthest) / highest_) & kExponentBits);
      for (const float factor : {1.0F, 2.0F})
        best.keep_better(judged(groups, power * factor, Floats{}));
      return best;
    }
    // Each try rounds with one scale, and then takes the best scale for those codes.
    const auto try_edge = [&](float edge) {
      const Floats inverse = ratio(splat(edge), furthest);
      Floats products = {};
      Floats squares = {};
      for (int i = 0; i < coding_.group; ++i) {
        const Floats level = nearest(groups.values[i] * inverse);
        products += groups.weights[i] * level * groups.values[i];
        squares += groups.weights[i] * level * level;
      }
      const Floats scale = ratio(products, squares);
      best.keep_better({scale, Floats{}, -scale * products});
    };
    const float step = (kHasTable ? (highest_ - lowest_) / 15 : 1) / float(steps + 1);
    for (int i = -steps; i <= steps; ++i) try_edge(lowest_ + (steps == 0 ? 1 : float(i) * step));
    for (int i = -2; kHasTable && i <= 2; ++i) try_edge(highest_ + float(i) * step);
    return best;
  }

  Fit fit_with_minimum(const Groups& groups, int steps) const {
    // The K formats cannot store a minimum below zero, which would lift the lowest level above it.
    const bool may_lift = coding_.multiples == Multiples::none;
    Floats low = may_lift ? groups.values[0] : Floats{};
    Floats high = groups.values[0];
    Floats mass = {};
    Floats sum = {};
    for (int i = 0; i < coding_.group; ++i) {
      low = lower(low, groups.values[i]);
      high = higher(high, groups.values[i]);
      mass += groups.weights[i];
      sum += groups.weights[i] * groups.values[i];
    }
    const Floats mean = ratio(sum, mass);
    Fit best{(high - low) / highest_, -low, splat(INFINITY)};
    for (int step = -steps; step <= steps; ++step) {
      const Floats inverse = ratio(splat(highest_ + float(step) / float(steps + 1)), high - low);
      Floats levels = {};
      Floats squares = {};
      Floats products = {};
      for (int i = 0; i < coding_.group; ++i) {
        const Floats level = nearest((groups.values[i] - low) * inverse);
        const Floats weighted = groups.weights[i] * level;
        levels += weighted;
        squares += weighted * level;
        products += weighted * (groups.values[i] - mean);
      }
      const Floats scale = ratio(products, squares - levels * ratio(levels, mass));
      const Floats minimum = scale * ratio(levels, mass) - mean;
      const Ints is_usable = scale > 0 && (may_lift ? scale > 0 : minimum >= 0);
      best.keep_better({scale, minimum, is_usable ? -scale * products : splat(INFINITY)});
    }
    return best;
  }

  void store_shared(const Fit* fits, int count, Block& block) const {
    float furthest = 0;
    float deepest = 0;
    for (int i = 0; i < count * kLanes; ++i) {
      const float scale = fits[i / kLanes].scale[i % kLanes];
      if (std::abs(scale) > std::abs(furthest)) furthest = scale;
      deepest = std::max(deepest, fits[i / kLanes].minimum[i % kLanes]);
    }
    block.scale =
        to_finite_half(furthest / (coding_.has_minimum ? most_multiple_ : -most_multiple_ - 1));
    block.minimum = to_finite_half(deepest / most_multiple_);
  }

  Fit in_multiples(const Groups& groups, const Fit& exact, Floats scale, Floats minimum) const {
    const float least = coding_.has_minimum ? 0 : -most_multiple_ - 1;
    const auto in_range = [&](Floats multiple) {
      return nearest_whole(lower(higher(multiple, splat(least)), splat(most_multiple_)));
    };
    Fit best{.error = splat(INFINITY)};
    for (const float up : {0.0F, -1.0F, 1.0F}) {
      for (const float deeper : {0.0F, -1.0F, 1.0F}) {
        if (deeper != 0 && (!coding_.has_minimum || deeper == -up)) continue;
        const Floats scales = in_range(ratio(exact.scale, scale) + up);
        const Floats minimums = in_range(ratio(exact.minimum, minimum) + deeper);
        best.keep_better(
            {scales, minimums, judged(groups, scales * scale, minimums * minimum).error});
      }
    }
    return best;
  }

  void store(const Fit& fit, int lane, int group, Block& block) const {
    const float scale = fit.scale[lane];
    if (coding_.multiples != Multiples::none) {
      block.scale_multiples[group] = int8_t(scale);
      block.minimum_multiples[group] = int8_t(fit.minimum[lane]);
    } else if (coding_.scale_type == ScaleType::exponent) {
      block.scale = Half(scale > 0 ? std::ilogb(scale) + 128 : 0);
    } else {
      block.scale = to_finite_half(scale);
      if (coding_.has_minimum) block.minimum = to_finite_half(fit.minimum[lane]);
    }
  }

  const Coding coding_;
  const float lowest_;
  const float highest_;
  const float most_multiple_;
  // Of a table's nearest entry, for each half level from the lowest on.
  std::vector<uint8_t> codes_;
  std::vector<float> values_;
};

inline std::unique_ptr<Rounder> level_rounder(const Format& format) {
  if (format.coding.has_table) return std::unique_ptr<Rounder>(new LevelRounder<true>(format));
  return std::unique_ptr<Rounder>(new LevelRounder<false>(format));
}

}  // namespace puna::rounding::PUNA_ISA
