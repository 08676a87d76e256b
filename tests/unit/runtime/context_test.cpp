#include "runtime/context/context.h"

#include <bit>
#include <cfenv>
#include <random>

#include "runtime/tiny_model.h"
#include "support/testing.h"

namespace puna {
namespace {

using Bits = std::vector<uint32_t>;

std::vector<Token> random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = Token(random() % TinyModel::kVocabulary);
  return tokens;
}

// The logits of each feed, as bits.
std::vector<Bits> decode(Context& context, const std::vector<Feed>& feeds) {
  std::vector<Bits> all(feeds.size());
  context.decode(feeds, [&](size_t feed, std::span<const float> logits) {
    for (const float logit : logits) all[feed].push_back(std::bit_cast<uint32_t>(logit));
  });
  return all;
}

class ContextTest : public ::testing::Test {
 protected:
  Bits alone(std::span<const Token> tokens, int wanted) {
    Context context(model.recorded, {.threads = 1});
    Sequence sequence = context.new_sequence();
    return decode(context, {{&sequence, tokens, wanted}})[0];
  }

  TinyModel model;
};

TEST_F(ContextTest, BatchMatesAndThreadsChangeNoBit) {
  for (const int threads : {1, 3}) {
    Context context(model.recorded, {.threads = threads, .batch_size = 37});
    std::vector<Sequence> sequences(8, context.new_sequence());
    std::vector<std::vector<Token>> texts;
    std::vector<Feed> prompts;
    std::vector<Feed> next;
    for (Sequence& sequence : sequences) {
      const std::span<const Token> text =
          texts.emplace_back(random_tokens(2 + 43 * int(texts.size()), texts.size()));
      prompts.push_back({&sequence, text.first(text.size() - 1), int(text.size()) - 1});
      next.push_back({&sequence, text.last(1)});
    }
    std::vector<Bits> together = decode(context, prompts);
    const std::vector<Bits> last = decode(context, next);
    for (size_t i = 0; i < texts.size(); ++i) {
      together[i].insert(together[i].end(), last[i].begin(), last[i].end());
      EXPECT_EQ(together[i], alone(texts[i], int(texts[i].size()))) << i;
    }
  }
}

TEST_F(ContextTest, ACopyGoesItsOwnWay) {
  Context context(model.recorded, {});
  const std::vector<Token> text = random_tokens(100, 1);
  const std::vector<Token> other = random_tokens(20, 2);
  Sequence original = context.new_sequence();
  decode(context, {{&original, std::span(text).first(80)}});
  Sequence copy = original;
  copy.rewind(70);
  const std::vector<Bits> both =
      decode(context, {{&copy, other}, {&original, std::span(text).last(20)}});
  EXPECT_EQ(both[0], alone(copy.tokens(), 1));
  EXPECT_EQ(both[1], alone(text, 1));
}

TEST_F(ContextTest, TheCallersRoundingModeChangesNoBit) {
  const std::vector<Token> text = random_tokens(20, 1);
  const Bits expected = alone(text, 20);
  std::fesetround(FE_TOWARDZERO);
  const Bits actual = alone(text, 20);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(actual, expected);
}

TEST_F(ContextTest, ACancelledDecodeKeepsItsFinishedSteps) {
  Context context(model.recorded, {.batch_size = 10});
  const std::vector<Token> text = random_tokens(30, 1);
  Sequence sequence = context.new_sequence();
  std::atomic<bool> cancel = false;
  const Feed feed{&sequence, text, 30};
  EXPECT_FALSE(context.decode(
      {&feed, 1}, [&](size_t /*feed*/, std::span<const float> /*logits*/) { cancel = true; },
      {.cancel = [&] { return cancel.load(); }}));
  ASSERT_EQ(sequence.size(), 10);
  EXPECT_EQ(decode(context, {{&sequence, std::span(text).last(20)}})[0], alone(text, 1));
}

TEST_F(ContextTest, AFullPoolRefusesBeforeAnyWorkAndRecovers) {
  const Footprint needs = footprint(model.recorded, {});
  Context context(model.recorded, {.memory = needs.working + 5 * needs.cache(1) / 2});
  const std::vector<Token> text = random_tokens(100, 1);
  Sequence first = context.new_sequence();
  Sequence second = context.new_sequence();
  const Feed short_feed{&first, std::span(text).first(50)};
  EXPECT_THAT(error_of([&] {
                decode(context, {short_feed, {&second, text}});
              }),
              HasSubstr("--memory"));
  EXPECT_EQ(first.size(), 0);
  EXPECT_EQ(decode(context, {short_feed})[0], alone(short_feed.tokens, 1));
}

TEST_F(ContextTest, EmbeddingsStandInForTokens) {
  const std::vector<Token> text = random_tokens(20, 1);
  const Tensor& table =
      std::get<Gather>(model.recorded.plan.entries.at(Role::main).ops[0].kind).table;
  std::vector<float> embeddings;
  for (const Token token : std::span(text).last(15)) {
    std::ranges::copy(table.slice_rows(token, 1).decode(), std::back_inserter(embeddings));
  }
  const std::vector<Token> placeholders(15, kEmbedded);
  Context context(model.recorded, {.batch_size = 4});
  Sequence sequence = context.new_sequence();
  decode(context, {{&sequence, std::span(text).first(5)}});
  EXPECT_EQ(decode(context,
                   {{.sequence = &sequence, .tokens = placeholders, .embeddings = embeddings}})[0],
            alone(text, 1));
}

TEST(NextStep, AWholePromptIsNeverCut) {
  const std::vector<int> waiting = {0, 30, 8, 5};
  EXPECT_THAT(tokens_in_next_step(waiting, 10, true), ElementsAre(0, 30, 0, 0));
  EXPECT_THAT(tokens_in_next_step(waiting, 36, true), ElementsAre(0, 30, 0, 5));
}

TEST(NextStep, DecodingSequencesComeBeforePromptChunks) {
  const std::vector<int> waiting = {100, 1, 0, 5, 1};
  EXPECT_THAT(tokens_in_next_step(waiting, 10), ElementsAre(8, 1, 0, 0, 1));
  EXPECT_THAT(tokens_in_next_step(waiting, 105), ElementsAre(100, 1, 0, 3, 1));
  EXPECT_THAT(tokens_in_next_step(waiting, 1), ElementsAre(0, 1, 0, 0, 0));
}

}  // namespace
}  // namespace puna
