#include "text/sampling/sampler.h"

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
  for (const Candidate& one : Sampler::distribution().list_with_probabilities())
    result[one.token] = one.probability;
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

TEST(Sampler, TopPEndsAtATotalOfExactlyP) {
  EXPECT_EQ(distribution_of({.top_p = 0.8}, std::vector<float>(10)).size(), 8);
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

std::vector<float> logs(std::vector<float> probabilities) {
  for (float& one : probabilities) one = std::log(one);
  return probabilities;
}

// It checks the chain's own account, and then what it draws over many seeds.
void expect_distribution(SamplerSettings settings, const std::vector<float>& logits,
                         Distribution expected, const History& history = {}) {
  normalise(expected);
  constexpr int kDraws = 4000;
  Distribution drawn;
  for (settings.seed = 0; settings.seed < kDraws; ++settings.seed) {
    Sampler sampler(settings);
    drawn[sampler.sample(logits, history)] += 1;
    if (settings.seed > 0 || (settings.xtc_probability > 0 && settings.xtc_probability < 1))
      continue;
    ASSERT_EQ(Sampler::distribution().size(), expected.size());
    for (const Candidate& one : Sampler::distribution().list_with_probabilities())
      EXPECT_NEAR(one.probability, expected[one.token], 1e-5);
  }
  for (const auto& [token, count] : drawn) ASSERT_TRUE(expected.contains(token)) << token;
  for (const auto& [token, p] : expected) {
    EXPECT_NEAR(drawn[token], kDraws * p, 4 * std::sqrt(kDraws * p * (1 - p)) + 1e-6) << token;
  }
}

const std::vector<float> kFour = logs({0.5F, 0.25F, 0.15F, 0.1F});

TEST(Sampler, TheOrderOfStepsCounts) {
  SamplerSettings settings{.temperature = 0.5, .top_p = 0.7};
  expect_distribution(settings, kFour, {{0, 1}});  // 0.25 / 0.345 reaches 0.7 alone
  settings.order = sampler_order("top_p;temperature");
  expect_distribution(settings, kFour, {{0, 0.25}, {1, 0.0625}});
  settings.order = sampler_order("temp;top-k");
  settings.order.emplace_back([](Candidates& candidates, std::span<const Token> /*history*/) {
    candidates.change(0, [](double /*logit*/) { return -HUGE_VAL; });
  });
  expect_distribution(settings, kFour, {{1, 0.0625}, {2, 0.0225}, {3, 0.01}});
}

// The entropy is 1.208, and the surprises are 0.69, 1.39, 1.90 and 2.30.
TEST(Sampler, TypicalKeepsTheSurprisesNearestToTheEntropy) {
  expect_distribution({.typical_p = 0.2}, kFour, {{1, 1}});
  expect_distribution({.typical_p = 0.8}, kFour, {{0, 0.5}, {1, 0.25}, {2, 0.15}});
  expect_distribution({.typical_p = 0.2, .min_keep = 2}, kFour, {{0, 0.5}, {1, 0.25}});
}

// The deviation of these is 2.
TEST(Sampler, TopNSigmaKeepsTheSameTokensAtAnyTemperature) {
  const std::vector<float> logits = {2, 4, 4, 4, 5, 5, 7, 9};
  expect_distribution({.top_n_sigma = 0.99}, logits, {{7, 1}});
  expect_distribution({.top_n_sigma = 1.01}, logits, {{6, 1}, {7, std::exp(2)}});
  expect_distribution({.temperature = 2, .top_n_sigma = 1.01}, logits, {{6, 1}, {7, std::exp(1)}});
}

TEST(Sampler, XtcLeavesTheLeastLikelyOfTheLikely) {
  expect_distribution({.xtc_probability = 1, .xtc_threshold = 0.12}, kFour, {{2, 0.15}, {3, 0.1}});
  expect_distribution({.xtc_probability = 1, .xtc_threshold = 0.4}, kFour,
                      {{0, 0.5}, {1, 0.25}, {2, 0.15}, {3, 0.1}});
  expect_distribution({.xtc_probability = 0.5, .xtc_threshold = 0.12}, kFour,
                      {{0, 0.5}, {1, 0.25}, {2, 0.15 + 0.6}, {3, 0.1 + 0.4}});
}

TEST(Sampler, XtcSparesTiesBelowItsThresholdAtAnyTemperature) {
  expect_distribution({.temperature = 1e-25, .xtc_probability = 1, .xtc_threshold = 0.4}, {2, 2, 2},
                      {{0, 1}, {1, 1}, {2, 1}});
}

// The entropy is 1.5 bits of at most log2(3).
TEST(Sampler, DynamicTemperatureFollowsTheEntropy) {
  const double temperature = 0.5 + std::pow(1.5 / std::log2(3), 2);
  const double rest = std::pow(0.5, 1 / temperature);
  expect_distribution({.dynatemp_range = 0.5, .dynatemp_exponent = 2}, logs({0.5F, 0.25F, 0.25F}),
                      {{0, 1}, {1, rest}, {2, rest}});
}

TEST(Sampler, BiasesAndPenaltiesOfTheReplySubtractFromLogits) {
  const std::vector<Token> tokens = {3, 3, 0, 1, 0};
  const SamplerSettings settings{
      .frequency_penalty = 0.5, .presence_penalty = 0.25, .biases = {{2, 1}}};
  expect_distribution(settings, {0, 0, 0, 0},
                      {{0, std::exp(-1.25)}, {1, std::exp(-0.75)}, {2, std::exp(1)}, {3, 1}},
                      {tokens, 2});
}

// As in the example that its author gives: "A B C D ... A B C" penalises D by the length of A B C.
TEST(Sampler, DryPenalisesWhatWouldExtendARepetition) {
  const std::vector<Token> tokens = {0, 1, 2, 3, 1, 2, 4, 0, 1, 2};
  const std::vector<float> even(5);
  SamplerSettings settings{.dry_multiplier = 0.8};
  const auto with_losses = [](double of_three, double of_four) {
    return Distribution{{0, 1}, {1, 1}, {2, 1}, {3, std::exp(-of_three)}, {4, std::exp(-of_four)}};
  };
  expect_distribution(settings, even, with_losses(0.8 * 1.75, 0.8), {tokens});
  const History spelled{tokens, 0,
                        [](Token token) { return std::string_view("abcde").substr(token, 1); }};
  settings.dry_breakers = {"ea", "d"};
  expect_distribution(settings, even, with_losses(0, 0.8), spelled);
  settings.dry_breakers = {"ea"};
  expect_distribution(settings, even, with_losses(0.8, 0.8), spelled);
  settings.dry_last_n = 6;
  expect_distribution(settings, even, with_losses(0, 0.8), {tokens});
}

// The reference searches the whole text anew for each length of repetition.
TEST(Sampler, DryFindsBreakersHoweverTokensCutThem) {
  const std::vector<std::string> pieces = {"a", "b", "ab", "", "bba", "aab"};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    SamplerSettings settings{
        .dry_multiplier = 1, .dry_base = 2, .dry_allowed_length = 1, .dry_breakers = {"", ""}};
    for (std::string& breaker : settings.dry_breakers) {
      for (auto left = 4 + random() % 5; left > 0; --left) breaker += "ab"[random() % 2];
    }
    // Token 6 follows the first copy of the text, so its loss tells the unbroken length.
    std::vector<Token> text(1 + random() % 5);
    for (Token& token : text) token = Token(random() % pieces.size());
    std::vector<Token> tokens = text;
    tokens.insert(tokens.end(), {6, Token(random() % pieces.size())});
    tokens.insert(tokens.end(), text.begin(), text.end());
    const auto piece = [&](Token id) { return id < 6 ? std::string_view(pieces[id]) : "c"; };
    std::string spelled;
    size_t unbroken = 0;
    for (const Token token : tokens) {
      ++unbroken;
      for (const char byte : piece(token)) {
        spelled += byte;
        for (const std::string& breaker : settings.dry_breakers) {
          if (spelled.ends_with(breaker)) unbroken = 0;
        }
      }
    }
    const size_t length = std::min(unbroken, text.size());
    Candidates candidates;
    const std::vector<float> even(7);
    candidates.reset(even);
    Sampler(settings).filter(candidates, {tokens, 0, piece});
    EXPECT_NEAR(candidates.list()[6].logit, length == 0 ? 0 : -std::exp2(length - 1), 1e-5);
  }
}

std::vector<float> zipf(size_t size, double exponent) {
  std::vector<float> logits;
  for (size_t rank = 1; rank <= size; ++rank) logits.push_back(float(-exponent * std::log(rank)));
  return logits;
}

TEST(Sampler, MirostatStartsFromTwiceItsTarget) {
  expect_distribution({.mirostat = 2, .mirostat_tau = 1.2}, kFour, {{0, 0.5}, {1, 0.25}});
  // k is (0.5 * 2^4 / (1 - 200^-0.5))^(1 / 1.5), or 4.2.
  expect_distribution({.mirostat = 1, .mirostat_tau = 2}, zipf(200, 1.5),
                      {{0, 1}, {1, std::pow(2, -1.5)}, {2, std::pow(3, -1.5)}, {3, 0.125}});
}

TEST(Sampler, MirostatHoldsTheMeanSurpriseAtItsTarget) {
  const std::vector<float> logits = zipf(500, 1.1);
  const Distribution own = distribution_of({}, logits);
  for (const int version : {1, 2}) {
    Sampler sampler({.mirostat = version, .mirostat_tau = 4});
    std::vector<Token> tokens;
    double total = 0;
    while (tokens.size() < 2000) {
      tokens.push_back(sampler.sample(logits, {tokens}));
      total -= std::log2(own.at(tokens.back()));
    }
    EXPECT_NEAR(total / 2000, 4, 0.02) << version;
  }
}

TEST(Sampler, AMaskAppliesBeforeEveryStep) {
  const std::vector<uint32_t> allowed = {0b1100};
  EXPECT_EQ(Sampler({.top_k = 1}).sample(kFour, {}, allowed), 2);
}

TEST(Sampler, NeverSamplesFromLogitsThatAreNotFinite) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    const std::vector<float> logits = {1, bad};
    EXPECT_THAT(error_of([&] { Sampler({}).sample(logits, {}); }), HasSubstr("not finite"));
  }
}

}  // namespace
}  // namespace puna
