#include "text/sampling/sampler.h"

#include <cmath>
#include <numbers>

#include "base/portable_math.h"
#include "text/sampling/filters.h"

namespace puna {
namespace {

using sampling::scramble;

constexpr uint64_t kXtcDraws = 0x787463;  // keeps XTC's random numbers apart from the tokens'

// Checks the settings first, since they bound the breakers.
std::span<const std::string> breakers_in_use(const SamplerSettings& settings) {
  check_settings(settings);
  if (settings.dry_multiplier == 0) return {};
  return settings.dry_breakers;
}

}  // namespace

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
      return filters::xtc(
          candidates, settings_,
          sampling::uniform(scramble(settings_.seed) ^ kXtcDraws, history.tokens.size()));
  }
}

Token Sampler::sample(std::span<const float> logits, const History& history,
                      std::span<const uint32_t> allowed, ThreadPool* threads) {
  const portable::FloatMode float_mode;
  Candidates& candidates = distribution();
  reset_checked(candidates, logits, threads);
  if (!allowed.empty()) candidates.keep_allowed(allowed);
  filter(candidates, history);
  return choose(candidates, history.tokens.size());
}

// Candidates take megabytes, so the samplers of one thread share theirs.
Candidates& Sampler::distribution() {
  thread_local Candidates candidates;
  return candidates;
}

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
  const uint64_t key = scramble(sampling::random_state(settings_.seed, position));
  if (settings_.mirostat == 0) return candidates.draw(key);

  const Softmax before_cut = candidates.softmax();
  filters::mirostat(candidates, before_cut, settings_.mirostat, mirostat_bound_);
  const Token token = candidates.draw(key);
  const double surprise = -before_cut.logprob(candidates.logit_of(token)) / std::numbers::ln2;
  mirostat_bound_ -= settings_.mirostat_eta * (surprise - settings_.mirostat_tau);
  return token;
}

}  // namespace puna
