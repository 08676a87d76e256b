#include "runtime/speculation/continuation_table.h"

#include <cmath>
#include <random>

#include "runtime/speculation/table_drafter.h"
#include "support/testing.h"
#include "text/sampling/sampler.h"

namespace puna {
namespace {

using Context = std::vector<Token>;

void teach(ContinuationTable& table, const Context& context, Token next) {
  table.learn(context, std::vector<Continuation>{{next, 1}});
}

Token expected_after(const ContinuationTable& table, const Context& context) {
  return std::ranges::max(table.predict(context), {}, &Continuation::probability).token;
}

TEST(ContinuationTable, TheLongestContextThatItKnowsDecides) {
  ContinuationTable table;
  EXPECT_TRUE(table.predict(Context{1}).empty());
  for (Token first = 20; first < 25; ++first) teach(table, {first, first, first, 4}, 7);
  for (int i = 0; i < 2; ++i) teach(table, {1, 2, 3, 4}, 8);
  for (Token first = 30; first < 50; ++first) teach(table, {first}, 9);
  EXPECT_EQ(expected_after(table, {0, 1, 2, 3, 4}), 8);
  EXPECT_EQ(expected_after(table, {10, 11, 4}), 7);
  EXPECT_EQ(expected_after(table, {10, 11, 12}), 9);
}

TEST(ContinuationTable, AFullTableKeepsWhatIsCommonAndLosesNothingByGrowing) {
  ContinuationTable table;
  std::mt19937 random(1);
  for (Token rare = 100; rare < 20'000; ++rare) {
    teach(table, {rare, rare, rare, rare}, Token(10 + random() % 80));
    if (rare % 20 == 0) teach(table, {1, 2, 3, 4}, 5);
  }
  EXPECT_EQ(table.bytes(), ContinuationTable::kLeastBytes);
  EXPECT_EQ(expected_after(table, {1, 2, 3, 4}), 5);
  const size_t before = table.serialise().size();
  table.grow();
  EXPECT_EQ(table.serialise().size(), before);
  EXPECT_EQ(expected_after(table, {1, 2, 3, 4}), 5);
}

TEST(ContinuationTable, ADamagedTableIsRefusedOrHarmless) {
  ContinuationTable table;
  teach(table, {1, 2}, 30);
  const std::vector<uint8_t> whole = table.serialise();
  EXPECT_EQ(expected_after(ContinuationTable::parse(whole, 31, 0).value(), {1, 2}), 30);
  EXPECT_FALSE(ContinuationTable::parse(whole, 30, 0));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_FALSE(ContinuationTable::parse(std::span(whole).first(size), 31, 0));
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    std::vector<uint8_t> changed = whole;
    const size_t at = random() % changed.size();
    changed[at] ^= uint8_t(1 + random() % 255);
    const auto parsed = ContinuationTable::parse(changed, 31, 0);
    if (!parsed) continue;
    EXPECT_GE(at, 16);
    for (const auto& [token, probability] : parsed->predict(Context{1, 2}))
      EXPECT_TRUE(token >= 0 && token < 31 && probability >= 0 && probability <= 7);
  }
}

// Guessing the likeliest token would be right 40 times in 100.
TEST(TableDrafter, DrawsAsTheSamplerDoes) {
  const std::vector<Continuation> next = {{0, 0.4F}, {1, 0.3F}, {2, 0.2F}, {3, 0.1F}};
  const Context text = {1, 1, 1, 1};
  const auto table = std::make_shared<ContinuationTable>();
  for (int i = 0; i < 50; ++i) table->learn(text, next);
  std::vector<float> logits(next.size());
  for (const auto& [token, probability] : next) logits[token] = std::log(probability);
  int agreed = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Token sampled = Sampler({.seed = seed}).sample(logits, {text, 0, {}});
    agreed += TableDrafter(table, 1, seed).propose({text}).value().token == sampled ? 1 : 0;
  }
  EXPECT_GT(agreed, 60);
  EXPECT_EQ(TableDrafter(table, 0, 0).propose({text}).value().token, 0);
}

}  // namespace
}  // namespace puna
