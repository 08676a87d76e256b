// Compares the samplers with their definitions in docs/user/sampling.md, written with full sorts.
#include <algorithm>
#include <cfloat>
#include <numbers>

#include "sampling/random_logits.h"
#include "support/testing.h"
#include "text/sampling/sampler.h"

namespace puna {
namespace {

std::vector<Candidate> sorted_tokens(const std::vector<float>& logits) {
  std::vector<Candidate> sorted;
  for (const float logit : logits) sorted.push_back({Token(sorted.size()), logit});
  std::ranges::sort(sorted, is_likelier);
  return sorted;
}

struct PlainSampler {
  std::vector<Candidate> list;  // the likeliest first

  void normalise() {
    long double total = 0;
    for (Candidate& one : list) total += one.probability = std::exp(one.logit - list[0].logit);
    for (Candidate& one : list) one.probability = double(one.probability / total);
  }
  double entropy() const {
    long double sum = 0;
    for (const Candidate& one : list) {
      if (one.probability > 0) sum -= one.probability * std::log(one.probability);
    }
    return double(sum);
  }
  void keep(size_t count, size_t at_least = 1) {
    list.resize(std::min(list.size(), std::max(count, at_least)));
  }
  size_t count_of_mass(double mass) const {
    size_t count = 0;
    for (long double sum = 0; count < list.size() && sum < mass;) sum += list[count++].probability;
    return count;
  }
  size_t count_from(double Candidate::*field, double least) const {
    return std::ranges::count_if(list, [&](const Candidate& one) { return one.*field >= least; });
  }

  double deviation() const {
    long double sum = 0;
    for (const Candidate& one : list) sum += one.logit;
    long double squares = 0;
    for (const Candidate& one : list) squares += std::pow(one.logit - sum / list.size(), 2);
    return double(std::sqrt(squares / list.size()));
  }
  void temperature(const SamplerSettings& settings) {
    double chosen = settings.temperature;
    if (settings.dynatemp_range > 0 && list.size() > 1) {
      chosen += settings.dynatemp_range * (2 * entropy() / std::log(list.size()) - 1);
    }
    for (Candidate& one : list) one.logit /= chosen;
  }
  void typical(double mass, size_t at_least) {
    const double expected = entropy();
    const double top = std::log(list[0].probability) - list[0].logit;
    std::ranges::sort(list, {}, [&](const Candidate& one) {
      return std::pair(std::abs(-(top + one.logit) - expected), one.token);
    });
    keep(count_of_mass(mass), at_least);
    std::ranges::sort(list, is_likelier);
  }
  void xtc(double threshold, size_t at_least) {
    const size_t likely = count_from(&Candidate::probability, threshold);
    if (likely == 0 || list.size() - likely + 1 < at_least) return;
    list.erase(list.begin(), list.begin() + ptrdiff_t(likely) - 1);
  }

  void apply(SamplerKind kind, const SamplerSettings& s) {
    using enum SamplerKind;
    const size_t fewest = std::max(1, s.min_keep);
    if (kind == temperature) this->temperature(s);
    if (kind == top_k && s.top_k > 0) keep(s.top_k);
    if (kind == top_p && s.top_p < 1) keep(count_of_mass(s.top_p), fewest);
    if (kind == min_p && s.min_p > 0) {
      keep(count_from(&Candidate::logit, list[0].logit + std::log(s.min_p)), fewest);
    }
    if (kind == top_n_sigma && s.top_n_sigma > 0) {
      keep(count_from(&Candidate::logit, list[0].logit - s.top_n_sigma * deviation()));
    }
    if (kind == typical && s.typical_p < 1) this->typical(s.typical_p, fewest);
    if (kind == xtc && s.xtc_probability == 1) this->xtc(s.xtc_threshold, fewest);
    normalise();
  }

  void filter(const SamplerSettings& settings) {
    normalise();
    for (const SamplerStep& step : settings.order) apply(std::get<SamplerKind>(step), settings);
    if (settings.mirostat != 2) return;
    keep(count_from(&Candidate::probability, std::exp2(-2 * settings.mirostat_tau)));
    normalise();
  }

  // The random numbers are SplitMix64's, as in every release: a change would change seeded replies.
  Token draw(uint64_t seed, uint64_t position) const {
    const auto mix = [](uint64_t x) {
      x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
      x = (x ^ x >> 27) * 0x94D049BB133111EB;
      return x ^ x >> 31;
    };
    const auto next = [&](uint64_t of, uint64_t index) {
      return mix(mix(of) + (index + 1) * 0x9E3779B97F4A7C15);
    };
    const auto time = [&](const Candidate& one) {
      return -std::log1p(-double(next(next(seed, position), one.token) >> 11) * 0x1p-53) /
             one.probability;
    };
    return std::ranges::min(list, {}, time).token;
  }
};

SamplerSettings random_settings(std::mt19937& random, size_t size) {
  // Each setting is off more often than not, so that long rows reach every sampler.
  const auto one_of = [&](double off, std::vector<double> values) {
    return random() % 3 != 0 ? off : values[random() % values.size()];
  };
  SamplerSettings settings{
      .temperature = one_of(1, {0.31, 0.8, 2, 1e4}),
      .dynatemp_range = one_of(0, {0, 0.3}),
      .top_n_sigma = one_of(-1, {0.713, 3.13, 6.1}),
      .top_k = int(one_of(0, {1, 40, 256, 257, double(size) / 2, double(size) - 1})),
      .top_p = one_of(1, {0, 0.513731, 0.951371, 0.999971}),
      .min_p = one_of(0, {1e-5, 0.0513, 1}),
      .typical_p = one_of(1, {0.213731, 0.951371}),
      .xtc_probability = one_of(0, {1}),
      .xtc_threshold = one_of(0.0113, {0, 1.13e-5}),
      .min_keep = int(one_of(0, {2, 300})),
      .mirostat = int(one_of(0, {0, 2})),
      .seed = random(),
      .biases = {{Token(random() % size), one_of(0, {5, -100})}}};
  std::shuffle(settings.order.begin(), settings.order.end(), random);
  return settings;
}

void expect_as_defined(std::mt19937& random, size_t size, ThreadPool& threads) {
  const std::vector<float> logits = random_logits(random, size);
  SamplerSettings settings = random_settings(random, size);
  if (size > 1 && random() % 2 == 0) settings.banned = {Token(1 + random() % (size - 1))};
  // A grammar's mask may be dense or sparse, and shorter than the row.
  std::vector<uint32_t> mask(random() % 3 == 0 ? 1 + random() % (size / 32 + 2) : 0);
  const bool is_sparse = random() % 2 == 0;
  for (uint32_t& word : mask) word = is_sparse ? 1U << random() % 32 : uint32_t(random());
  if (!mask.empty()) mask[0] |= 1;

  PlainSampler plain;
  for (Token token = 0; size_t(token) < size; ++token) {
    const size_t word = token / 32;
    if (!mask.empty() && (word >= mask.size() || (mask[word] >> token % 32 & 1) == 0)) continue;
    if (std::ranges::count(settings.banned, token) > 0) continue;
    const double bias = token == settings.biases[0].first ? settings.biases[0].second : 0;
    plain.list.push_back({token, float(logits[token] + bias)});
  }
  std::ranges::sort(plain.list, is_likelier);
  plain.filter(settings);

  const std::vector<Token> history(random() % 5);
  const Token token = Sampler(settings).sample(logits, {history}, mask);
  std::vector<Candidate> actual = Sampler::distribution().list_with_probabilities();
  ASSERT_EQ(actual.size(), plain.list.size());
  ASSERT_EQ(token, plain.draw(settings.seed, history.size()));

  ASSERT_EQ(Sampler(settings).sample(logits, {history}, mask, &threads), token);
  const std::vector<Candidate> shared = Sampler::distribution().list_with_probabilities();
  ASSERT_TRUE(
      std::ranges::equal(shared, actual, {}, &Candidate::probability, &Candidate::probability));

  std::ranges::sort(actual, is_likelier);
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].token, plain.list[i].token) << i;
    ASSERT_NEAR(actual[i].probability, plain.list[i].probability, 1e-12) << i;
  }
}

TEST(Reference, AnyChainOnAShortRow) {
  std::mt19937 random(1);
  ThreadPool threads(3);
  for (int round = 0; round < 1000; ++round) {
    const size_t size = 1 + random() % (round % 4 == 0 ? 2000 : 100);
    ASSERT_NO_FATAL_FAILURE(expect_as_defined(random, size, threads)) << round;
  }
}

TEST(Reference, AnyChainOnARowOfSeveralParts) {
  std::mt19937 random(2);
  ThreadPool threads(3);
  for (int round = 0; round < 16; ++round) {
    ASSERT_NO_FATAL_FAILURE(expect_as_defined(random, 33000 + random() % 2000, threads)) << round;
  }
}

// A draw is first tried without the cut. Many seeds reach the tokens on both sides of it.
TEST(Reference, ADrawAfterTopPOrTypicalNeverTakesATokenThatTheyRemove) {
  std::mt19937 random(5);
  for (int round = 0; round < 60; ++round) {
    const std::vector<float> logits = random_logits(random, 2 + random() % 30);
    SamplerSettings settings{.temperature = 3, .order = sampler_order("top_p;typ_p;temperature")};
    (round % 2 == 0 ? settings.top_p : settings.typical_p) = 0.713731;
    PlainSampler plain{sorted_tokens(logits)};
    plain.filter(settings);
    for (settings.seed = 0; settings.seed < 100; ++settings.seed) {
      ASSERT_EQ(Sampler(settings).sample(logits, {}), plain.draw(settings.seed, 0)) << round;
    }
  }
}

std::vector<long double> plain_logprobs(const std::vector<float>& logits) {
  const long double highest = std::ranges::max(logits);
  long double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  std::vector<long double> logprobs(logits.begin(), logits.end());
  for (long double& one : logprobs) one -= highest + std::log(total);
  return logprobs;
}

TEST(Reference, LogprobsAndDivergence) {
  std::mt19937 random(3);
  for (int round = 0; round < 60; ++round) {
    const size_t size = round < 2 ? 70000 : 1 + random() % 3000;
    const std::vector<float> logits = random_logits(random, size);
    const std::vector<long double> logprobs = plain_logprobs(logits);
    const std::vector<Candidate> sorted = sorted_tokens(logits);

    const auto token = Token(random() % size);
    const ScoredToken score = score_token(logits, token, 100);
    EXPECT_FLOAT_EQ(1 + score.logprob, 1 + float(logprobs[token]));
    ASSERT_EQ(score.likeliest.size(), std::min<size_t>(100, size));
    for (size_t i = 0; i < score.likeliest.size(); ++i) {
      ASSERT_EQ(score.likeliest[i].token, sorted[i].token);
      ASSERT_FLOAT_EQ(1 + score.likeliest[i].logprob, 1 + float(logprobs[sorted[i].token]));
    }

    std::vector<float> other = logits;
    for (float& logit : other) logit += float(random() % 100) / 100;
    const std::vector<long double> others = plain_logprobs(other);
    long double divergence = 0;
    for (size_t i = 0; i < size; ++i)
      divergence += std::exp(logprobs[i]) * (logprobs[i] - others[i]);
    EXPECT_NEAR(kl_divergence(other, logits), double(divergence), 1e-12);
    EXPECT_EQ(kl_divergence(logits, logits), 0);
  }
}

// Such values overflow or vanish in the arithmetic of a histogram's bins.
TEST(Reference, TopKOfTheLargestAndSmallestFloats) {
  std::mt19937 random(4);
  for (const float unit : {FLT_MAX / 500, FLT_TRUE_MIN, FLT_MIN, 0.0F}) {
    std::vector<float> logits(1000);
    for (float& logit : logits) logit = unit * float(int(random() % 999) - 499);
    const std::vector<Candidate> sorted = sorted_tokens(logits);
    for (const size_t count : {1, 300, 999}) {
      Candidates candidates;
      candidates.reset(logits);
      candidates.keep_likeliest(count);
      EXPECT_TRUE(std::ranges::equal(candidates.list(), std::span(sorted).first(count), {},
                                     &Candidate::token, &Candidate::token))
          << unit << " " << count;
    }
    for (const double temperature : {1e-29, 1.0, 1e6}) {
      const Token token =
          Sampler({.temperature = temperature, .top_p = 0.9, .typical_p = 0.9}).sample(logits, {});
      EXPECT_TRUE(std::isfinite(score_token(Sampler::distribution(), token, 0).logprob));
      EXPECT_TRUE(unit < 1 || logits[token] == sorted[0].logit);
    }
  }
}

TEST(Reference, APenaltyAfterTemperatureAndTopKActsOnWhatTheyLeave) {
  const std::vector<float> logits = {4, 1, 3, -2, 2};
  const std::vector<Token> history = {0, 1, 4, 4};
  Sampler({.repeat_penalty = 2,
           .frequency_penalty = 0.25,
           .temperature = 0.5,
           .top_k = 3,
           .order = sampler_order("temperature;top_k;penalties")})
      .sample(logits, {history});
  std::vector<std::pair<Token, double>> left;
  for (const Candidate& one : Sampler::distribution().list())
    left.emplace_back(one.token, one.logit);
  EXPECT_EQ(left, (decltype(left){{0, 3.75}, {2, 6}, {4, 1.5}}));
}

}  // namespace
}  // namespace puna
