#include "text/sampling/ranking.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>

#include "base/portable_math.h"

namespace puna::sampling {
namespace {

// A bin with no more tokens than this is sorted, and a fuller one gets a histogram of its own.
constexpr size_t kMostSorted = 64;

struct Histogram {
  std::array<double, kBins + kGroup> weights = {};
  double total = 0;
};

Bins bins_between(double lowest, double highest) {
  const double half_range = std::max((highest - lowest) / 2, double(FLT_MIN));
  return {float(highest) * 0.5F, float(std::min<double>((kBins - 1) / half_range, FLT_MAX))};
}

// With no weighing, each token weighs 1.
Histogram histogram_of(Floats logits, const Row& keys, Bins bins,
                       const std::optional<Weighing>& weighing) {
  const auto of_part = [&](Floats part, size_t first) {
    Histogram histogram;
    std::array<int32_t, kChunk> places;
    std::array<double, kChunk> weights;
    if (!weighing) weights.fill(1);
    for (size_t at = 0; at < part.size(); at += kChunk) {
      const size_t count = std::min(kChunk, part.size() - at);
      uint64_t groups = kernels().bin(part.subspan(at, count), bins, places.data());
      if (weighing) {
        histogram.total +=
            kernels().weigh(logits.subspan(first + at, count), *weighing, weights.data()).first;
      }
      for (; groups != 0; groups &= groups - 1) {
        const size_t start = std::countr_zero(groups) * kGroup;
        for (size_t i = start; i < start + kGroup; ++i) histogram.weights[places[i]] += weights[i];
      }
    }
    return histogram;
  };
  Histogram all;
  for (const Histogram& part : keys.map_parts(of_part)) {
    for (int bin = 0; bin < kBins; ++bin) all.weights[bin] += part.weights[bin];
    all.total += part.total;
  }
  return all;
}

// The index at which `weights` add up to `goal`, or the last that is not 0 if rounding leaves them
// short. Takes the weights before that index off the goal.
int index_reaching(std::span<const double> weights, double& goal) {
  size_t last = weights.size() - 1;
  while (last > 0 && weights[last] == 0) --last;
  size_t index = 0;
  while (index < last && weights[index] < goal) goal -= weights[index++];
  return int(index);
}

template <class T>
std::vector<T> gathered(std::span<const T> values, std::span<const int> positions) {
  std::vector<T> result;
  result.reserve(positions.size());
  for (const int position : positions) result.push_back(values[position]);
  return result;
}

// Finds the token, among those at `positions`, at which their weights add up to `goal`.
Rank find_within(const Ranking& ranking, std::vector<int> positions, double goal,
                 const std::optional<Weighing>& weighing) {
  while (positions.size() > kMostSorted) {
    const std::vector<float> values = gathered(ranking.keys.values, positions);
    const Row keys{values};
    const Extent extent = keys.extent();
    const Bins bins = bins_between(extent.lowest, extent.highest);
    const Histogram histogram =
        histogram_of(gathered(ranking.logits, positions), keys, bins, weighing);
    const int bin = index_reaching({histogram.weights.data(), kBins}, goal);
    const std::vector<int> inside = keys.find_in_bin(bins, bin);
    if (inside.size() == positions.size()) break;  // the keys are equal
    positions = gathered<int>(positions, inside);
  }
  const auto is_before = [&](int a, int b) {
    return ranking.rank_at(a).is_before(ranking.rank_at(b));
  };
  if (!std::ranges::is_sorted(positions, is_before)) std::ranges::sort(positions, is_before);
  std::vector<double> weights(round_up(positions.size(), kGroup), 1);
  if (weighing) kernels().weigh(gathered(ranking.logits, positions), *weighing, weights.data());
  return ranking.rank_at(positions[index_reaching({weights.data(), positions.size()}, goal)]);
}

}  // namespace

Rank Ranking::rank_at(int position) const {
  return {centre ? -std::abs(logits[position] - *centre) : logits[position], position};
}

Rank Ranking::last_of(size_t count) const {
  const Bins bins = bins_between(extent.lowest, extent.highest);
  const Histogram histogram = histogram_of(logits, keys, bins, std::nullopt);
  auto goal = double(count);
  const int bin = index_reaching({histogram.weights.data(), kBins}, goal);
  return find_within(*this, keys.find_in_bin(bins, bin), goal, std::nullopt);
}

Rank Ranking::last_of_share(double share, Weighing weighing) const {
  // The tokens that are further down than this have less than 1 - share between them.
  const double depth = (portable::log(double(extent.count) / (1 - share)) + 1) / weighing.scale;
  const Bins bins =
      bins_between(std::max<double>(extent.lowest, extent.highest - depth), extent.highest);
  const Histogram histogram = histogram_of(logits, keys, bins, weighing);
  double goal = share * histogram.total;
  const int bin = index_reaching({histogram.weights.data(), kBins}, goal);
  return find_within(*this, keys.find_in_bin(bins, bin), goal, weighing);
}

}  // namespace puna::sampling
