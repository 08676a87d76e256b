// Every architecture that has a fixture, in a crowd and after going back. The end-to-end tests
// compare the values themselves with the references.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "architectures/fixture_model.h"
#include "runtime/context/context.h"
#include "support/requests.h"
#include "support/testing.h"

namespace puna {
namespace {

using Bits = std::vector<uint32_t>;

// The logits of each feed's last token.
std::vector<Bits> decode(Context& context, const std::vector<Feed>& feeds) {
  std::vector<Bits> all(feeds.size());
  context.decode(feeds, [&](size_t feed, std::span<const float> logits) {
    for (const float logit : logits) {
      EXPECT_TRUE(std::isfinite(logit));
      all[feed].push_back(std::bit_cast<uint32_t>(logit));
    }
  });
  return all;
}

TEST_P(EveryArchitecture, BatchMatesAndCopiesChangeNoBit) {
  const FixtureModel model(GetParam());
  std::vector<Token> all(220);
  std::mt19937 random(2);
  for (Token& token : all) {
    token = Token(random() % model.recorded.plan.entries.at(Role::main).vocabulary);
  }
  const auto text = std::span<const Token>(all).first(std::min(200, model.recorded.context_length));
  const auto other = std::span<const Token>(all).last(20);

  Context single(model.recorded, {.threads = 1});
  const auto alone = [&](std::span<const Token> tokens) {
    Sequence sequence = single.new_sequence();
    return decode(single, {{&sequence, tokens}})[0];
  };

  Context crowd(model.recorded, {.threads = 3, .batch_size = 23});
  Sequence first = crowd.new_sequence();
  Sequence second = crowd.new_sequence();
  EXPECT_EQ(decode(crowd, {{&second, other.first(19)}, {&first, text.first(30)}})[1],
            alone(text.first(30)));
  Sequence copy = first;
  const std::vector<Bits> together =
      decode(crowd, {{&copy, other}, {&first, text.subspan(30)}, {&second, other.last(1)}});
  EXPECT_EQ(together[0], alone(copy.tokens()));
  EXPECT_EQ(together[1], alone(text));
  EXPECT_EQ(together[2], alone(other));

  first.rewind(35);
  EXPECT_TRUE(first.size() == 35 || first.pages().drops_history());
  const Bits again = decode(crowd, {{&first, other}})[0];
  EXPECT_EQ(again, alone(first.tokens()));
}

TEST_P(EveryArchitecture, SharedPrefixesPausesAndRestartsChangeNoBit) {
  const FixtureModel model(GetParam());
  const int size = std::min(120, model.recorded.context_length / 2);
  const GenerateOptions options = scored_options(std::min(30, size / 3));
  std::mt19937 random(2);
  std::vector<std::vector<Token>> prompts(3, std::vector<Token>(size));
  for (int i = 0; i < size; ++i) {
    for (auto& prompt : prompts) {
      const bool is_shared = i < size * 3 / 4 && &prompt != prompts.data();
      prompt[i] = is_shared ? prompts[0][i] : Token(kA + random() % 8);
    }
  }
  Requests alone(model.recorded, {.threads = 1}, {.sharing = {.is_on = false}});
  const TemporaryFolder folder;
  DiskCache disk(folder.path(), UINT64_MAX, {});
  const SchedulerOptions sharing{.parallel = 3, .sharing = {.kept_bytes = 1 << 30, .disk = &disk}};
  const uint64_t tight = alone.context.footprint().pool(5 * kPageCells, 3);
  Requests crowd(model.recorded, {.threads = 2, .batch_size = 23, .cache_limit = tight}, sharing);
  std::vector<const Event*> replies;
  for (const auto& prompt : prompts) replies.push_back(crowd.add(prompt, options).data());
  crowd.finish();
  Requests restarted(model.recorded, {.threads = 1}, sharing);
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::vector<double> expected = outcome(alone.run(prompts[i], options));
    ASSERT_EQ(replies[i]->finish, Finish::max_tokens) << replies[i]->detail;
    EXPECT_EQ(outcome(*replies[i]), expected);
    EXPECT_GE(replies[i]->usage.cached_tokens, i == 0 ? 0 : size * 3 / 4);
    const Event& again = restarted.run(prompts[i], options);
    EXPECT_EQ(outcome(again), expected);
    EXPECT_GE(again.usage.cached_tokens, size - 8);
  }
}

SamplerSettings random_chain(unsigned seed) {
  std::mt19937 random(seed);
  SamplerSettings chain{.temperature = 0.5 * double(random() % 4), .seed = seed, .banned = {kEnd}};
  if (random() % 2 == 0) chain.top_k = 4;
  if (random() % 3 == 0) chain.repeat_penalty = 1.3;
  if (random() % 3 == 0) chain.dry_multiplier = 0.8;
  if (random() % 3 == 0) chain.xtc_probability = 0.5;
  if (random() % 3 == 0) chain.mirostat = 2;
  std::shuffle(chain.order.begin(), chain.order.end(), random);
  return chain;
}

TEST_P(EveryArchitecture, GuessesChangeNoBit) {
  const FixtureModel model(GetParam());
  const auto other = std::make_shared<const FixtureModel>(GetParam(), 2);
  const auto first_seed = unsigned(digest_of(GetParam().filename().string())[0]);
  const int size = std::min(50, model.recorded.context_length / 3);
  std::mt19937 random(first_seed);
  std::vector<Token> prompt(size);
  for (Token& token : prompt) token = Token(kA + random() % 8);

  Requests plain(model.recorded, {.threads = 1}, {.drafts = {.most = 0}});
  for (const bool has_model : {false, true}) {
    DraftOptions drafts{.most = 5, .least = 3};
    if (has_model) drafts.model = {other, &other->recorded};
    Requests guessing(model.recorded, {.threads = 2},
                      {.parallel = 2, .sharing = {.kept_bytes = 1 << 30}, .drafts = drafts});
    GenerateOptions options[2] = {scored_options(size / 2), scored_options(size / 2 + 8)};
    options[0].sampler = random_chain(first_seed + (has_model ? 1 : 0));
    options[1].sampler.biases = {{kA, 30},
                                 {kB, 30}};  // so that some guesses are right, and some wrong
    const Event* replies[2] = {guessing.add(prompt, options[0]).data(),
                               guessing.add(prompt, options[1]).data()};
    guessing.finish();
    for (const int i : {0, 1})
      EXPECT_EQ(outcome(*replies[i]), outcome(plain.run(prompt, options[i]))) << replies[i]->detail;
    EXPECT_GT(guessing.counters.accepted_tokens, 0);
    EXPECT_LT(guessing.counters.accepted_tokens, guessing.counters.drafted_tokens);
    // What has been kept for the next turn is right too.
    std::vector<Token> longer = prompt;
    longer.insert(longer.end(), replies[1]->tokens.begin(), replies[1]->tokens.end());
    EXPECT_EQ(outcome(guessing.run(longer, scored_options(2))),
              outcome(plain.run(longer, scored_options(2))));
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryArchitecture, ::testing::ValuesIn(fixtures()),
                         fixture_name);

}  // namespace
}  // namespace puna
