#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace puna {
namespace {

using Distribution = std::map<Token, double>;

void normalise(Distribution& distribution) {
  double total = 0;
  for (const auto& [token, weight] : distribution) total += weight;
  for (auto& [token, weight] : distribution) weight /= total;
}

Distribution distribution_of(const SamplerSettings& settings, const std::vector<float>& logits,
                             const std::vector<Token>& history = {}) {
  Sampler sampler(settings);
  sampler.sample(logits, {history});
  Distribution result;
  for (const Candidate& one : sampler.distribution()) result[one.token] = one.probability;
  return result;
}

// The definitions, with a full sort.
Distribution by_definition(const SamplerSettings& settings, const std::vector<float>& logits) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Token a, Token b) { return logits[a] > logits[b]; });
  if (settings.top_k > 0) order.resize(std::min<size_t>(order.size(), settings.top_k));
  Distribution all;
  for (const Token token : order) all[token] = std::exp(logits[token] / settings.temperature);
  normalise(all);
  Distribution kept;
  double before = 0;
  for (const Token token : order) {
    const bool in_top_p = kept.empty() || settings.top_p == 1 || before < settings.top_p;
    if (in_top_p && all[token] >= settings.min_p * all[order[0]]) kept[token] = all[token];
    before += all[token];
  }
  normalise(kept);
  return kept;
}

TEST(Sampler, FiltersAsDefined) {
  std::mt19937 random(1);
  const auto one_of = [&](std::vector<double> values) { return values[random() % values.size()]; };
  for (int round = 0; round < 500; ++round) {
    std::vector<float> logits(1 + random() % 200);
    for (float& logit : logits) logit = float(random() % 100) / 10;  // with ties
    const SamplerSettings settings{.temperature = one_of({0.3, 1, 2}),
                                   .top_k = int(one_of({0, 1, 5, 40, 1000})),
                                   .top_p = one_of({0, 0.513, 0.951, 1}),
                                   .min_p = one_of({0, 0.05, 1})};
    const Distribution expected = by_definition(settings, logits);
    Distribution actual = distribution_of(settings, logits);
    ASSERT_EQ(actual.size(), expected.size()) << round;
    for (const auto& [token, probability] : expected) {
      ASSERT_NEAR(actual[token], probability, 1e-12) << round;
    }
  }
}

TEST(Sampler, DrawsInProportionOverSeedsAndOverPositions) {
  const std::vector<float> logits = {std::log(0.2F), std::log(0.5F), std::log(0.3F)};
  const std::vector<Token> history(10000);
  std::vector<int> by_seed(3);
  std::vector<int> by_position(3);
  for (size_t i = 0; i < history.size(); ++i) {
    ++by_seed[Sampler({.seed = i}).sample(logits, {})];
    ++by_position[Sampler({}).sample(logits, {std::span(history).first(i)})];
  }
  for (size_t token = 0; token < 3; ++token) {
    EXPECT_NEAR(by_seed[token], 10000 * std::exp(logits[token]), 200);  // four deviations
    EXPECT_NEAR(by_position[token], 10000 * std::exp(logits[token]), 200);
  }
}

TEST(Sampler, GreedyTakesTheFirstOfEqualsThatIsNotBanned) {
  const std::vector<float> logits = {1, 9, 3, 3};
  EXPECT_EQ(Sampler({.temperature = 0, .banned = {1}}).sample(logits, {}), 2);
}

TEST(Sampler, PenalisesEachRecentTokenOnce) {
  const Distribution penalised =
      distribution_of({.repeat_penalty = 2, .repeat_last_n = 3}, {4, -1, 3}, {2, 0, 1, 0});
  EXPECT_EQ(penalised, distribution_of({}, {2, -2, 3}));
}

TEST(Sampler, NeverSamplesFromLogitsThatAreNotFinite) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    const std::vector<float> logits = {1, bad};
    EXPECT_THAT(error_of([&] { Sampler({}).sample(logits, {}); }), HasSubstr("not finite"));
  }
}

}  // namespace
}  // namespace puna
