#include "text/sampling/filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace puna::filters {
namespace {

using List = std::vector<Candidate>;

double surprise(const Candidate& one) {
  return one.probability > 0 ? -portable::log(one.probability) : HUGE_VAL;
}

double entropy(const List& list) {
  double sum = 0;
  for (const Candidate& one : list)
    sum += one.probability > 0 ? one.probability * surprise(one) : 0;
  return sum;
}

double power(double base, double exponent) {
  return exponent == 0 ? 1 : base > 0 ? portable::exp(exponent * portable::log(base)) : 0;
}

size_t fewest(const SamplerSettings& settings) { return std::max(1, settings.min_keep); }

// Keeps the shortest prefix of `list` whose probabilities add up to `mass`.
void keep_mass(List& list, double mass, size_t at_least) {
  size_t kept = 0;
  for (double sum = 0; kept < list.size() && (sum < mass || kept < at_least); ++kept) {
    sum += list[kept].probability;
  }
  list.resize(kept);
}

template <class Test>
void keep_if(Candidates& candidates, size_t at_least, Test passes) {
  List& list = candidates.list();
  if (size_t(std::ranges::count_if(list, passes)) < at_least) {
    candidates.keep_likeliest(at_least);
  } else {
    std::erase_if(list, std::not_fn(passes));
  }
}

// Mirostat 1's k: equations 30 and 2 of Basu, Ramachandran, Keskar and Varshney, "Mirostat" (2021).
size_t zipf_count(List& list, double bound) {
  const size_t fitted = std::min<size_t>(100, list.size());
  std::partial_sort(list.begin(), list.begin() + ptrdiff_t(fitted), list.end(), is_likelier);
  double products = 0;
  double squares = 0;
  for (size_t i = 1; i < fitted; ++i) {
    const double rank_step = portable::log(double(i + 1) / double(i));
    products += rank_step * (list[i - 1].logit - list[i].logit);
    squares += rank_step * rank_step;
  }
  if (products <= 0) return list.size();
  const double exponent = products / squares;
  const double epsilon = exponent - 1;
  const double log_size = portable::log(double(list.size()));
  const double scale =
      std::abs(epsilon) < 1e-9 ? 1 / log_size : epsilon / (1 - portable::exp(-epsilon * log_size));
  const double log_count = (portable::log(scale) + bound * std::numbers::ln2) / exponent;
  return std::max<size_t>(1, std::lround(portable::exp(std::min(log_count, log_size))));
}

}  // namespace

void temperature(Candidates& candidates, const SamplerSettings& settings) {
  double chosen = settings.temperature;
  if (settings.dynatemp_range > 0 && candidates.normalise().size() > 1) {
    const List& list = candidates.list();
    const double lowest = std::max(0.0, chosen - settings.dynatemp_range);
    const double spread = std::min(1.0, entropy(list) / portable::log(double(list.size())));
    chosen = lowest + (chosen + settings.dynatemp_range - lowest) *
                          power(spread, settings.dynatemp_exponent);
  }
  if (chosen != 1) candidates.divide_by(chosen);
}

void top_n_sigma(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.top_n_sigma <= 0) return;
  const List& list = candidates.list();
  double sum = 0;
  for (const Candidate& one : list) sum += one.logit;
  const double mean = sum / double(list.size());
  double squares = 0;
  for (const Candidate& one : list) squares += (one.logit - mean) * (one.logit - mean);
  const double bar = std::ranges::min(list, is_likelier).logit -
                     settings.top_n_sigma * std::sqrt(squares / double(list.size()));
  keep_if(candidates, 1, [&](const Candidate& one) { return one.logit >= bar; });
}

void top_p(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.top_p >= 1) return;
  // The tokens under this cannot reach 1 - p between them, so they need not be sorted.
  const double negligible = (1 - settings.top_p) / double(candidates.normalise().size());
  keep_if(candidates, fewest(settings),
          [&](const Candidate& one) { return one.probability >= negligible; });
  std::ranges::sort(candidates.list(), is_likelier);
  keep_mass(candidates.list(), settings.top_p, fewest(settings));
}

void min_p(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.min_p <= 0) return;
  const double bar =
      std::ranges::min(candidates.list(), is_likelier).logit + portable::log(settings.min_p);
  keep_if(candidates, fewest(settings), [&](const Candidate& one) { return one.logit >= bar; });
}

void typical(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.typical_p >= 1) return;
  List& list = candidates.normalise();
  // A token's surprise is the entropy when its logit is the mean.
  double mean = 0;
  for (const Candidate& one : list) mean += one.probability * one.logit;
  std::ranges::sort(list, {}, [&](const Candidate& one) {
    return std::pair(std::abs(one.logit - mean), one.token);
  });
  keep_mass(list, settings.typical_p, fewest(settings));
}

void xtc(Candidates& candidates, const SamplerSettings& settings, double draw) {
  if (draw >= settings.xtc_probability) return;
  List& list = candidates.normalise();
  const auto rest = std::stable_partition(list.begin(), list.end(), [&](const Candidate& one) {
    return one.probability >= settings.xtc_threshold;
  });
  if (rest == list.begin() || size_t(list.end() - rest) + 1 < fewest(settings)) return;
  std::sort(list.begin(), rest, is_likelier);
  list.erase(list.begin(), rest - 1);
}

void mirostat(Candidates& candidates, int version, double bound) {
  List& list = candidates.normalise();
  if (version == 1) return candidates.keep_likeliest(zipf_count(list, bound));
  const double bar = portable::exp(-bound * std::numbers::ln2);
  keep_if(candidates, 1, [&](const Candidate& one) { return one.probability >= bar; });
}

}  // namespace puna::filters
