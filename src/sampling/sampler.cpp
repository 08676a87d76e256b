#include "sampling/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

using Candidate = Sampler::Candidate;

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
}

double total_weight(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

double uniform(uint64_t seed, uint64_t position) {
  return double(scramble(scramble(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

void check_range(std::string_view name, double value, double lowest, double highest) {
  if (!(value >= lowest && value <= highest)) {
    fail("{} is {}, but must be from {} to {}", name, value, lowest, highest);
  }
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

void check_settings(const SamplerSettings& settings) {
  check_range("repeat-penalty", settings.repeat_penalty, 1e-6, 1e6);
  check_range("temp", settings.temperature, 0, 1e6);
  check_range("top-p", settings.top_p, 0, 1);
  check_range("min-p", settings.min_p, 0, 1);
}

Sampler::Sampler(SamplerSettings settings) : settings_(std::move(settings)) {
  check_settings(settings_);
}

void Sampler::adjust(std::span<const float> logits, std::span<const Token> history) {
  logits_.assign(logits.begin(), logits.end());
  if (settings_.repeat_penalty != 1) {
    if (settings_.repeat_last_n >= 0) {
      history = history.last(std::min<size_t>(history.size(), settings_.repeat_last_n));
    }
    for (const Token token : history) {
      const double logit = logits[token];
      const double penalised =
          logit < 0 ? logit * settings_.repeat_penalty : logit / settings_.repeat_penalty;
      logits_[token] = float(std::clamp<double>(penalised, -FLT_MAX, FLT_MAX));
    }
  }
  for (const Token token : settings_.banned) {
    if (size_t(token) < logits_.size()) logits_[token] = -INFINITY;
  }
}

// Leaves logits in the weights. A heap of the best so far turns nearly every token away at once.
void Sampler::keep_top_k(size_t count) {
  candidates_.clear();
  const bool limited = count < logits_.size();
  float bar = -INFINITY;
  for (size_t token = 0; token < logits_.size(); ++token) {
    if (logits_[token] <= bar) continue;
    candidates_.push_back({Token(token), logits_[token]});
    if (!limited) continue;
    std::push_heap(candidates_.begin(), candidates_.end(), is_likelier);
    if (candidates_.size() <= count) continue;
    std::pop_heap(candidates_.begin(), candidates_.end(), is_likelier);
    candidates_.pop_back();
    bar = float(candidates_.front().weight);
  }
  if (limited) std::sort(candidates_.begin(), candidates_.end(), is_likelier);
}

void Sampler::keep_top_p() {
  const double total = total_weight(candidates_);
  // The tokens under this cannot reach 1 - p between them, so they need not be sorted.
  const double negligible =
      std::min(1.0, (1 - settings_.top_p) * total / double(candidates_.size()));
  std::erase_if(candidates_,
                [&](const Candidate& candidate) { return candidate.weight < negligible; });
  std::sort(candidates_.begin(), candidates_.end(), is_likelier);
  size_t kept = 1;
  for (double sum = candidates_[0].weight;
       kept < candidates_.size() && sum < settings_.top_p * total; ++kept) {
    sum += candidates_[kept].weight;
  }
  candidates_.resize(kept);
}

std::span<const Candidate> Sampler::candidates(std::span<const float> logits,
                                               std::span<const Token> history) {
  check_logits(logits);
  adjust(logits, history);
  const bool greedy = settings_.temperature == 0;
  keep_top_k(greedy ? 1 : settings_.top_k > 0 ? settings_.top_k : logits.size());
  if (candidates_.empty()) fail("every token is banned");

  const double highest =
      std::min_element(candidates_.begin(), candidates_.end(), is_likelier)->weight;
  for (Candidate& candidate : candidates_) {
    candidate.weight =
        greedy ? 1 : portable::exp((candidate.weight - highest) / settings_.temperature);
  }
  if (settings_.top_p < 1) keep_top_p();
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return candidate.weight < settings_.min_p || candidate.weight == 0;
  });
  return candidates_;
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history) {
  const portable::FloatMode float_mode;
  double rest = uniform(settings_.seed, history.size()) * total_weight(candidates(logits, history));
  for (const Candidate& candidate : candidates_) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.token;
  }
  return candidates_.back().token;
}

}  // namespace puna
