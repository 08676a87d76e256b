#include <future>
#include <random>

#include "runtime/scheduler/engine.h"
#include "runtime/tiny_model.h"
#include "support/requests.h"
#include "support/testing.h"

namespace puna {
namespace {

using Text = std::vector<Token>;

Text random_text(int count, unsigned seed, Text start = {}) {
  std::mt19937 random(seed);
  for (; count > 0; --count) start.push_back(Token(kA + random() % 8));
  return start;
}

class SchedulerTest : public ::testing::Test {
 protected:
  Event alone(const Text& prompt, const GenerateOptions& options) {
    return Requests(model.recorded, {.threads = 1}, {.sharing = {.is_on = false}})
        .run(prompt, options);
  }

  uint64_t pool_of(int tokens) const { return footprint(model.recorded, {}).pool(tokens, 0); }

  TinyModel model;
  const SchedulerOptions sharing{.parallel = 8, .sharing = {.kept_bytes = 1 << 30}};
};

TEST_F(SchedulerTest, RequestsThatArriveTogetherComputeWhatTheyShareOnce) {
  Requests requests(model.recorded, {.batch_size = 50}, sharing);
  for (Token own : {kA, kB, kC}) {
    Text prompt = random_text(300, 1);
    prompt.insert(prompt.end(), 10, own);
    requests.add(prompt, scored_options(2));
    requests.scheduler.step();
  }
  requests.finish();
  EXPECT_EQ(requests.counters.prompt_tokens, 300 + 3 * 10);
}

TEST_F(SchedulerTest, OwnersShareNothingAndARequestMayDeclineTheCache) {
  Requests requests(model.recorded, {}, sharing);
  GenerateOptions options = scored_options(1);
  const auto cached = [&] {
    return requests.run(random_text(100, 1), options).usage.cached_tokens;
  };
  EXPECT_EQ(cached(), 0);
  EXPECT_EQ(cached(), 99);
  options.owner = "another";
  EXPECT_EQ(cached(), 0);
  options.reuses_prefixes = false;
  EXPECT_EQ(cached(), 0);
}

TEST_F(SchedulerTest, RepliesTeachTheDraftsOfTheirOwnerAlone) {
  SchedulerOptions drafting = sharing;
  drafting.drafts = {.most = 1, .least = 1};
  Requests requests(model.recorded, {}, drafting);
  // Only the second token can be drafted, and no n-gram matches by then.
  GenerateOptions options = scored_options(3);
  options.sampler.banned.push_back(kA);
  const auto drafted = [&] { return requests.run(Text{kA}, options).usage.drafted_tokens; };
  EXPECT_EQ(drafted(), 0);
  EXPECT_EQ(drafted(), 1);
  options.reuses_prefixes = false;
  EXPECT_EQ(drafted(), 0);
  options.reuses_prefixes = true;
  options.owner = "another";
  EXPECT_EQ(drafted(), 0);
}

TEST_F(SchedulerTest, ChoicesShareThePromptAndEachHasTheNextSeed) {
  Requests requests(model.recorded, {}, sharing);
  GenerateOptions options = scored_options(20);
  options.choices = 12;
  const std::vector<Event>& choices = requests.add(random_text(100, 1), options);
  requests.finish();
  EXPECT_EQ(requests.counters.prompt_tokens, 100);
  for (int i = 0; i < options.choices; ++i) {
    EXPECT_EQ(outcome(choices[i]), outcome(alone(random_text(100, 1), scored_options(20, 1 + i))));
  }
}

TEST_F(SchedulerTest, ChoicesThatSampleOnSeveralThreadsGiveTheRepliesOfEachAlone) {
  const auto options_for = [](uint64_t seed) {
    GenerateOptions options = scored_options(30, seed);
    options.sampler.top_p = 0.9;
    options.sampler.mirostat = 2;
    options.scores->after_sampling = true;
    return options;
  };
  Requests requests(model.recorded, {.threads = 4}, sharing);
  GenerateOptions options = options_for(1);
  options.choices = 8;
  const std::vector<Event>& choices = requests.add(random_text(10, 1), options);
  requests.finish();
  for (int i = 0; i < options.choices; ++i) {
    EXPECT_EQ(choices[i].scores.size(), 30);
    EXPECT_EQ(outcome(choices[i]), outcome(alone(random_text(10, 1), options_for(1 + i))));
  }
}

TEST_F(SchedulerTest, TwoRequestsThatEachNeedMostOfThePoolBothFinish) {
  for (const int prompt : {1, 10, 64, 99}) {
    Requests requests(model.recorded, {.cache_limit = pool_of(128)}, sharing);
    const GenerateOptions options = scored_options(100 - prompt);
    const Event& first = requests.add(random_text(prompt, 1), options)[0];
    const Event& second = requests.add(random_text(prompt, 2), options)[0];
    requests.finish();
    EXPECT_EQ(outcome(first), outcome(alone(random_text(prompt, 1), options)));
    EXPECT_EQ(outcome(second), outcome(alone(random_text(prompt, 2), options)));
  }
}

TEST_F(SchedulerTest, AnyMixInASmallPoolGivesTheRepliesOfEachAlone) {
  Requests requests(model.recorded, {.threads = 3, .batch_size = 40, .cache_limit = pool_of(512)},
                    {.parallel = 5, .paces_prompts = true, .sharing = {.kept_bytes = 1 << 30}});
  std::mt19937 random(4);
  std::vector<std::tuple<Text, GenerateOptions, const Event*>> asked;
  for (unsigned i = 0; i < 40; ++i) {
    const Text prompt =
        random_text(1 + int(random() % 30), i, random_text(int(random() % 150), random() % 2));
    GenerateOptions options = scored_options(int(random() % 200), i);
    options.scores->of_prompt = i % 7 == 0;
    const auto cancel = std::make_shared<std::atomic<bool>>();
    const Event& reply = requests.add(prompt, options, cancel)[0];
    for (auto steps = random() % 20; steps > 0; --steps) requests.scheduler.step();
    *cancel = i % 5 == 0;
    if (!*cancel) asked.emplace_back(prompt, options, &reply);
  }
  requests.finish();
  EXPECT_GT(requests.counters.preemptions, 0);
  EXPECT_EQ(requests.counters.busy_bytes, 0);
  for (const auto& [prompt, options, reply] : asked) {
    EXPECT_EQ(reply->finish, Finish::max_tokens) << reply->detail;
    EXPECT_EQ(outcome(*reply), outcome(alone(prompt, options)));
  }
}

TEST_F(SchedulerTest, ACancelledRequestIsFreedWithinAStepWhereverItIs) {
  Requests requests(model.recorded, {.batch_size = 10}, {.parallel = 2});
  const auto cancel = std::make_shared<std::atomic<bool>>();
  const Event& replying = requests.add(random_text(2, 1), scored_options(500), cancel)[0];
  const Event& reading = requests.add(random_text(500, 2), scored_options(5), cancel)[0];
  const Event& queued = requests.add(random_text(5, 3), scored_options(5), cancel)[0];
  for (int i = 0; i < 5; ++i) requests.scheduler.step();
  const int64_t steps = requests.counters.steps;
  *cancel = true;
  requests.scheduler.step();
  for (const Event* reply : {&replying, &reading, &queued})
    EXPECT_EQ(reply->finish, Finish::cancelled);
  EXPECT_EQ(replying.tokens.size(), 5);
  EXPECT_EQ(requests.counters.steps, steps);
  EXPECT_EQ(requests.counters.busy_bytes, 0);
}

TEST_F(SchedulerTest, AShortPromptDoesNotWaitForALongOneAndAReplyGetsEveryStep) {
  Requests requests(model.recorded, {.batch_size = 20}, sharing);
  const Event& long_one = requests.add(random_text(900, 1), scored_options(1))[0];
  const Event& short_one = requests.add(random_text(8, 2), scored_options(100))[0];
  for (int i = 0; i < 10; ++i) requests.scheduler.step();
  EXPECT_EQ(short_one.tokens.size(), 10);
  EXPECT_FALSE(long_one.finish);
}

TEST_F(SchedulerTest, RequestsThatWaitForAPrefixHoldUpNoOther) {
  Requests requests(model.recorded, {.batch_size = 20}, sharing);
  for (unsigned i = 0; i < 30; ++i)
    requests.add(random_text(5, i, random_text(900, 1)), scored_options(1));
  const Event& other = requests.add(random_text(8, 2), scored_options(1))[0];
  requests.scheduler.step();
  EXPECT_EQ(other.finish, Finish::max_tokens);
}

TEST_F(SchedulerTest, TheNextFreeSlotGoesToARequestThatHasNone) {
  Requests requests(model.recorded, {}, sharing);
  GenerateOptions many = scored_options(10);
  many.choices = 100;
  requests.add(random_text(5, 1), many);
  requests.scheduler.step();
  const Event& other = requests.add(random_text(5, 2), scored_options(1))[0];
  for (int i = 0; i < 11; ++i) requests.scheduler.step();
  EXPECT_EQ(other.finish, Finish::max_tokens);
}

TEST_F(SchedulerTest, ARequestWithEverySlotGivesOneUpAndKeepsItsReplies) {
  Requests requests(model.recorded, {}, sharing);
  GenerateOptions many = scored_options(30);
  many.choices = 8;
  const std::vector<Event>& choices = requests.add(random_text(5, 1), many);
  for (int i = 0; i < 3; ++i) requests.scheduler.step();
  const Event& other = requests.add(random_text(5, 2), scored_options(1))[0];
  requests.scheduler.step();
  EXPECT_EQ(other.finish, Finish::max_tokens);
  EXPECT_EQ(requests.counters.preemptions, 1);
  requests.finish();
  EXPECT_EQ(requests.counters.reply_tokens, 8 * 30 + 1);
  for (int i = 0; i < many.choices; ++i) {
    EXPECT_EQ(outcome(choices[i]), outcome(alone(random_text(5, 1), scored_options(30, 1 + i))));
  }
}

TEST_F(SchedulerTest, AChoiceSamplesOnlyOnceItHasASlotAndNeverAfterItIsCancelled) {
  Requests requests(model.recorded, {}, sharing);
  const auto cancel = std::make_shared<std::atomic<bool>>();
  int samples = 0;
  GenerateOptions many = scored_options(30);
  many.choices = 100;
  many.sampler.order.emplace_back(
      [&](Candidates& /*candidates*/, std::span<const Token> /*history*/) {
        *cancel = ++samples >= 10;
      });
  const std::vector<Event>& choices = requests.add(random_text(5, 1), many, cancel);
  requests.scheduler.step();
  EXPECT_LE(samples, sharing.parallel);
  requests.finish();
  EXPECT_EQ(samples, 10);
  for (const Event& choice : choices) EXPECT_EQ(choice.finish, Finish::cancelled);
}

TEST_F(SchedulerTest, ThePromptsScoresAreThoseOfAReplyWithTheSameTokens) {
  Requests requests(model.recorded, {.batch_size = 7}, sharing);
  const Event& written = requests.run(Text{kA}, scored_options(90));
  GenerateOptions options = scored_options(0);
  options.scores->of_prompt = true;
  Text whole = written.tokens;
  whole.insert(whole.begin(), kA);
  Event read = requests.run(whole, options);
  read.tokens = written.tokens;
  EXPECT_EQ(outcome(read), outcome(written));
}

TEST_F(SchedulerTest, AStepIsNotChargedForEarlierBatches) {
  Requests requests(model.recorded, {.threads = 1}, {});
  Sequence sequence = requests.context.new_sequence();
  const Text text = random_text(900, 1);
  const Feed feed{&sequence, text, 0};
  requests.context.decode({&feed, 1}, {});
  const Clock::time_point start = Clock::now();
  requests.run(Text{kA}, scored_options(1));
  EXPECT_LE(requests.counters.prompt_seconds, seconds_since(start));
}

TEST_F(SchedulerTest, OneRequestsFailureIsItsOwn) {
  Requests requests(model.recorded, {}, sharing);
  GenerateOptions impossible = scored_options(5);
  for (Token token = 0; token < TinyModel::kVocabulary; ++token)
    impossible.sampler.banned.push_back(token);
  impossible.choices = 2;
  const std::vector<Event>& failed = requests.add(random_text(9, 1), impossible);
  EXPECT_EQ(requests.run(random_text(9, 2), scored_options(5)).finish, Finish::max_tokens);
  for (const Event& choice : failed) EXPECT_EQ(choice.finish, Finish::refused);
}

TEST_F(SchedulerTest, EmbeddingRequestsTakeTurnsAndEachTextHasItsOwnResult) {
  const RecordedModel embedding =
      record_model(model.checkpoint(), Purpose::embedding, Pooling::mean);
  Requests requests(embedding, {.batch_size = 20}, sharing);
  const Embedder embedder(requests.context, requests.tokenizer);
  std::vector<std::pair<Text, std::vector<float>>> results;
  const auto add = [&](const std::vector<TokenPair>& texts) {
    Generation request = embedder.request(texts);
    request.on_event = [&results, texts](const Event& event) {
      results.emplace_back(texts[event.choice].ids, event.embedding);
    };
    requests.scheduler.add(requests.scheduler.prepare(std::move(request)));
  };
  std::vector<TokenPair> many = {{random_text(50, 0), {}}, {}};
  for (unsigned i = 1; i < 40; ++i) many.push_back({random_text(10, i), {}});
  add(many);
  requests.scheduler.step();
  add(std::vector<TokenPair>(3, {random_text(9, 99), {}}));
  for (int i = 0; i < 4; ++i) requests.scheduler.step();
  EXPECT_EQ(std::ranges::count(results, random_text(9, 99), &decltype(results)::value_type::first),
            3);
  requests.finish();
  ASSERT_EQ(results.size(), many.size() + 3);
  for (const auto& [text, row] : results) {
    std::vector<double> sums(row.size());
    Sequence sequence = requests.context.new_sequence();
    const Feed feed{&sequence, text, int(text.size())};
    requests.context.decode({&feed, 1}, [&](size_t /*feed*/, std::span<const float> state) {
      std::ranges::transform(sums, state, sums.begin(), std::plus());
    });
    for (size_t i = 0; i < row.size(); ++i)
      EXPECT_EQ(row[i], float(sums[i] / std::max(1.0, double(text.size()))));
  }
}

TEST_F(SchedulerTest, AnEngineServesManyThreads) {
  const TemporaryFolder folder;
  DiskCache disk(folder.path(), 10 * pool_of(64), {});
  const Tokenizer tokenizer = Tokenizer::from_gguf(vocabulary());
  Counters counters;
  Engine engine({}, model.recorded, tokenizer, {.threads = 3, .cache_limit = pool_of(400)},
                {.parallel = 4, .paces_prompts = true, .sharing = {.disk = &disk}}, counters);
  const auto prompt_of = [](unsigned i) { return random_text(9, i, random_text(90, i % 3)); };
  std::vector<std::future<Event>> replies;
  for (unsigned i = 0; i < 12; ++i) {
    replies.push_back(std::async(std::launch::async, [&, i] {
      const auto events = std::make_shared<Channel<Event>>();
      const auto cancel = std::make_shared<std::atomic<bool>>();
      engine.generate({{prompt_of(i)}, scored_options(60, i), cancel, [events](Event event) {
                         events->send(std::move(event));
                       }});
      Event reply;
      for (; !reply.finish; *cancel = i % 4 == 0) reply.append(events->receive());
      return reply;
    }));
  }
  for (unsigned i = 0; i < replies.size(); ++i) {
    const Event reply = replies[i].get();
    if (i % 4 == 0) continue;
    EXPECT_EQ(outcome(reply), outcome(alone(prompt_of(i), scored_options(60, i))));
  }
}

// A machine on which a step takes 40 ms, and 9 more for each token of a prompt.
TEST(PrefillPacer, AStepWithAPromptTakesAboutFiveUsualOnes) {
  PrefillPacer pacer;
  pacer.record(0, 100, 0.9);
  EXPECT_EQ(pacer.allowance(1), 0);
  pacer.record(1, 0, 0.04);
  double seconds = 0;
  for (int step = 0; step < 10; ++step) {
    seconds = 0.04 + 0.009 * pacer.allowance(1);
    EXPECT_LT(seconds, 7 * 0.04);
    pacer.record(1, pacer.allowance(1), seconds);
  }
  EXPECT_NEAR(seconds, 5 * 0.04, 0.001);
  EXPECT_EQ(pacer.allowance(2), 0);
}

}  // namespace
}  // namespace puna
