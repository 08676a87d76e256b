#include "text/sampling/filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace puna::filters {
namespace {

double power(double base, double exponent) {
  return exponent == 0 ? 1 : base > 0 ? portable::exp(exponent * portable::log(base)) : 0;
}

size_t fewest(const SamplerSettings& settings) { return std::max(1, settings.min_keep); }

// How far below the highest logit a token lies that is `ratio` times as likely as the likeliest.
double gap_at(double ratio) { return ratio > 0 ? -portable::log(ratio) : HUGE_VAL; }

// Mirostat 1's k: equations 30 and 2 of Basu, Ramachandran, Keskar and Varshney, "Mirostat" (2021).
size_t zipf_count(Candidates& candidates, double bound) {
  const std::vector<Candidate> fitted = candidates.likeliest(100);
  double products = 0;
  double squares = 0;
  for (size_t i = 1; i < fitted.size(); ++i) {
    const double rank_step = portable::log(double(i + 1) / double(i));
    products += rank_step * (fitted[i - 1].logit - fitted[i].logit);
    squares += rank_step * rank_step;
  }
  if (products <= 0) return candidates.size();
  const double exponent = products / squares;
  const double epsilon = exponent - 1;
  const double log_size = portable::log(double(candidates.size()));
  const double scale =
      std::abs(epsilon) < 1e-9 ? 1 / log_size : epsilon / (1 - portable::exp(-epsilon * log_size));
  const double log_count = (portable::log(scale) + bound * std::numbers::ln2) / exponent;
  return std::max<size_t>(1, std::lround(portable::exp(std::min(log_count, log_size))));
}

}  // namespace

void temperature(Candidates& candidates, const SamplerSettings& settings) {
  double chosen = settings.temperature;
  if (settings.dynatemp_range > 0 && candidates.size() > 1) {
    const double lowest = std::max(0.0, chosen - settings.dynatemp_range);
    const double spread =
        std::min(1.0, candidates.softmax().entropy / portable::log(double(candidates.size())));
    chosen = lowest + (chosen + settings.dynatemp_range - lowest) *
                          power(spread, settings.dynatemp_exponent);
  }
  if (chosen != 1) candidates.divide_by(chosen);
}

void top_n_sigma(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.top_n_sigma <= 0) return;
  candidates.keep_within(settings.top_n_sigma * candidates.deviation(), 1);
}

void top_p(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.top_p < 1) candidates.keep_likeliest_mass(settings.top_p, fewest(settings));
}

void min_p(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.min_p > 0) candidates.keep_within(gap_at(settings.min_p), fewest(settings));
}

void typical(Candidates& candidates, const SamplerSettings& settings) {
  if (settings.typical_p < 1) candidates.keep_typical_mass(settings.typical_p, fewest(settings));
}

void xtc(Candidates& candidates, const SamplerSettings& settings, double draw) {
  if (draw >= settings.xtc_probability) return;
  const size_t likely =
      candidates.count_within(gap_at(settings.xtc_threshold * candidates.softmax().total));
  if (likely == 0 || candidates.size() - likely + 1 < fewest(settings)) return;
  candidates.remove_likeliest(likely - 1);
}

void mirostat(Candidates& candidates, const Softmax& softmax, int version, double bound) {
  if (version == 1) return candidates.keep_likeliest(zipf_count(candidates, bound));
  candidates.keep_within(bound * std::numbers::ln2 + gap_at(softmax.total), 1);
}

}  // namespace puna::filters
