#include "text/sampling/kernels/kernels.h"

#include <bit>

#include "sampling/random_logits.h"
#include "support/testing.h"
#include "text/sampling/logprobs.h"

namespace puna::sampling {
namespace {

// The bits of all that a set of kernels computes from a row.
std::vector<uint64_t> results_of(const Kernels& set, Floats row, std::span<const uint32_t> mask) {
  std::vector<uint64_t> all;
  const auto add = [&](const auto& numbers) {
    for (const auto number : numbers) all.push_back(std::bit_cast<uint64_t>(double(number)));
  };
  const Extent extent = set.extent(row);
  add(std::vector<double>{double(extent.count), extent.lowest, extent.highest,
                          double(set.first_above(row, extent.highest - 1))});

  const Bins bins{extent.highest / 2, 300};
  std::vector<int> found;
  set.find_between(row, 0, 9, 5, found);
  for (const int bin : {0, 75}) set.find_in_bin(row, bins, bin, 5, found);
  add(found);
  found.assign(kChunk, 0);
  all.push_back(set.bin(row, bins, found.data()));
  add(found);

  std::vector<float> keys(kChunk);
  std::vector<float> kept(kChunk);
  set.nearness(row, 0.1, keys.data());
  add(keys);
  set.keep_between(row, keys.data(), -2, -0.5, kept.data());
  add(kept);
  set.keep_allowed(row, mask.data(), kept.data());
  add(kept);

  std::vector<double> weights(kChunk);
  for (const Sums sums : {set.weigh(row, {extent.highest, 1.3}, weights.data()),
                          set.weigh_between(row, {extent.highest}, -1, 9), set.moments(row, 1)}) {
    add(std::vector{sums.first, sums.second});
  }
  add(weights);
  const std::vector<Token> tokens(mask.begin(), mask.end());
  for (const Token* ids : {tokens.data(), static_cast<const Token*>(nullptr)}) {
    Race race{7, extent.highest, 0.9};
    set.run_race(row, ids, 100, race);
    add(std::vector<double>{race.soonest, double(race.token)});
  }
  return all;
}

TEST(SamplingKernels, GiveTheSameBitsOnEveryInstructionSet) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<float> row = random_logits(random, 2 + random() % (kChunk - 1));
    for (size_t i = 1; i < row.size(); i += 1 + random() % 20) row[i] = -INFINITY;
    std::vector<uint32_t> mask(kChunk);
    for (uint32_t& word : mask) word = random() >> 1;
    const std::vector<uint64_t> expected = results_of(*available_kernels()[0], row, mask);
    for (const Kernels* set : available_kernels()) ASSERT_EQ(results_of(*set, row, mask), expected);
  }
}

TEST(SamplingKernels, WeightsAreTheExponential) {
  std::vector<float> row(kChunk);
  for (size_t i = 0; i < row.size(); ++i) row[i] = -float(i) * 0.0613F;
  row[1] = -INFINITY;
  row[2] = -800;
  std::vector<double> weights(kChunk);
  kernels().weigh(row, {}, weights.data());
  EXPECT_EQ(weights[0], 1);
  for (size_t i = 0; i < row.size(); ++i) {
    ASSERT_NEAR(weights[i], std::exp(double(row[i])), 1e-13 * weights[i]) << i;
  }
}

TEST(SamplingKernels, FindAValueThatIsNotANumberAnywhere) {
  for (const Kernels* set : available_kernels()) {
    for (size_t at = 0; at < 37; ++at) {
      for (const float value : {NAN, -NAN, INFINITY, -INFINITY}) {
        std::vector<float> row(37, 1);
        row[at] = value;
        ASSERT_EQ(set->extent(row).is_finite, value == -INFINITY);
      }
    }
  }
  std::vector<float> row(100000);
  row[70001] = NAN;
  EXPECT_THAT(error_of([&] { score_token(row, 0, 0); }), HasSubstr("not finite"));
}

}  // namespace
}  // namespace puna::sampling
