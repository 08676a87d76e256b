#include "text/sampling/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"
#include "text/sampling/filters.h"

namespace puna {
namespace {

constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;
constexpr uint64_t kXtcDraws = 0x787463;  // keeps XTC's random numbers apart from the tokens'

// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

double uniform(uint64_t seed, uint64_t position) {
  return double(scramble(scramble(seed) + (position + 1) * kGoldenStep) >> 11) * 0x1p-53;
}

// An exponential race (the Gumbel-max trick): each token draws a waiting time with its probability
// as the rate, and the shortest wins. So with one seed, two models that nearly agree nearly always
// draw the same token, which keeps draft tokens acceptable.
const Candidate& draw(std::span<const Candidate> list, uint64_t seed, uint64_t position) {
  const uint64_t key = scramble(scramble(seed) + (position + 1) * kGoldenStep);
  const Candidate* first = list.data();
  double soonest = DBL_MAX;
  for (const Candidate& one : list) {
    const double fraction = uniform(key, one.token);
    if (fraction >= soonest * one.probability) continue;  // cannot win, as -log(1 - x) >= x
    const double time = -portable::log(1 - fraction) / one.probability;
    if (time >= soonest) continue;
    soonest = time;
    first = &one;
  }
  return *first;
}

// Checks the settings first, since they bound the breakers.
std::span<const std::string> breakers_in_use(const SamplerSettings& settings) {
  check_settings(settings);
  if (settings.dry_multiplier == 0) return {};
  return settings.dry_breakers;
}

// Candidates take megabytes, so the samplers of one thread share theirs.
Candidates& thread_candidates() {
  thread_local Candidates candidates;
  return candidates;
}

}  // namespace

void check_logits(std::span<const float> logits) {
  int finite = 0;
  for (const float logit : logits) finite += std::abs(logit) <= FLT_MAX ? 1 : 0;
  if (size_t(finite) != logits.size()) {
    fail(
        "the model gave logits that are not finite (NaN or infinity): its weights are damaged, or "
        "its values overflow");
  }
}

Sampler::Sampler(SamplerSettings settings)
    : settings_(std::move(settings)),
      breakers_(breakers_in_use(settings_)),
      mirostat_bound_(2 * settings_.mirostat_tau) {}

void Sampler::apply(SamplerKind kind, Candidates& candidates, const History& history) const {
  switch (kind) {
    case SamplerKind::penalties: return penalise_tokens(candidates, settings_, history);
    case SamplerKind::dry: return penalise_sequences(candidates, settings_, breakers_, history);
    case SamplerKind::temperature: return filters::temperature(candidates, settings_);
    case SamplerKind::top_n_sigma: return filters::top_n_sigma(candidates, settings_);
    case SamplerKind::top_k:
      return settings_.top_k > 0 ? candidates.keep_likeliest(settings_.top_k) : void();
    case SamplerKind::top_p: return filters::top_p(candidates, settings_);
    case SamplerKind::min_p: return filters::min_p(candidates, settings_);
    case SamplerKind::typical: return filters::typical(candidates, settings_);
    case SamplerKind::xtc:
      return filters::xtc(candidates, settings_,
                          uniform(scramble(settings_.seed) ^ kXtcDraws, history.tokens.size()));
  }
}

Token Sampler::sample(std::span<const float> logits, const History& history,
                      std::span<const uint32_t> allowed) {
  check_logits(logits);
  Candidates& candidates = thread_candidates();
  candidates.reset(logits, allowed);
  filter(candidates, history);
  return choose(candidates, history.tokens.size());
}

std::span<const Candidate> Sampler::distribution() { return thread_candidates().normalise(); }

void Sampler::filter(Candidates& candidates, const History& history) const {
  const portable::FloatMode float_mode;
  for (const auto& bias : settings_.biases) {
    candidates.change(bias.first, [&](double logit) { return logit + bias.second; });
  }
  for (const Token token : settings_.banned) {
    candidates.change(token, [](double /*logit*/) { return -HUGE_VAL; });
  }
  for (const SamplerStep& step : settings_.order) {
    if (const auto* custom = std::get_if<CustomSampler>(&step)) {
      (*custom)(candidates, history.tokens);
    } else {
      apply(std::get<SamplerKind>(step), candidates, history);
    }
  }
}

Token Sampler::choose(Candidates& candidates, size_t position) {
  const portable::FloatMode float_mode;
  if (settings_.mirostat == 0) return draw(candidates.normalise(), settings_.seed, position).token;

  filters::mirostat(candidates, settings_.mirostat, mirostat_bound_);
  const Candidate& chosen = draw(candidates.list(), settings_.seed, position);
  const double surprise = -portable::log(chosen.probability) / std::numbers::ln2;
  mirostat_bound_ -= settings_.mirostat_eta * (surprise - settings_.mirostat_tau);
  return chosen.token;
}

ScoredToken score_token(std::span<const float> logits, Token token, int alternatives) {
  constexpr double kNegligible = -40;  // a million such terms do not reach a float's last bit
  const portable::FloatMode float_mode;
  check_logits(logits);
  const double highest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) {
    if (logit - highest > kNegligible) total += portable::exp(logit - highest);
  }
  const double log_total = portable::log(total);
  const auto score = [&](Token of) {
    return TokenScore{of, float(logits[of] - highest - log_total)};
  };
  ScoredToken result{score(token)};
  if (alternatives == 0) return result;
  Candidates best;
  best.reset(logits);
  best.keep_likeliest(alternatives);
  for (const Candidate& one : best.list()) result.likeliest.push_back(score(one.token));
  return result;
}

ScoredToken score_token(std::span<const Candidate> distribution, Token token, int alternatives) {
  const auto score = [](const Candidate& one) {
    return TokenScore{one.token, float(portable::log(std::max(one.probability, DBL_MIN)))};
  };
  ScoredToken result{score(*std::ranges::find(distribution, token, &Candidate::token))};
  std::vector<Candidate> best(std::min<size_t>(alternatives, distribution.size()));
  std::ranges::partial_sort_copy(distribution, best, is_likelier);
  for (const Candidate& one : best) result.likeliest.push_back(score(one));
  return result;
}

}  // namespace puna
