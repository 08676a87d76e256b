// Every architecture that has a fixture, on a ring of threads that stand for ranks.
#include <thread>

#include "architectures/trace.h"
#include "base/channel.h"
#include "runtime/ranks/leader.h"
#include "support/requests.h"

namespace puna::ranks {
namespace {

class ThreadLink final : public Link {
 public:
  ThreadLink(std::span<Channel<Message>> inboxes, int rank) : inboxes_(inboxes), rank_(rank) {}
  ~ThreadLink() override { inboxes_[(rank_ + 1) % inboxes_.size()].send({}); }

  int rank() const override { return rank_; }
  int size() const override { return int(inboxes_.size()); }
  void send(Message message) override {
    if (Reader(message).kind() == Kind::step) {
      most_steps_out = std::max(most_steps_out, ++steps_out_);
      step_bytes += message.size();
    }
    inboxes_[(rank_ + 1) % size()].send(std::move(message));
  }
  Message receive() override {
    Message message = inboxes_[rank_].receive();
    if (!message.empty() && Reader(message).kind() == Kind::step) --steps_out_;
    return message;
  }

  int most_steps_out = 0;
  size_t step_bytes = 0;

 private:
  std::span<Channel<Message>> inboxes_;
  int rank_;
  int steps_out_ = 0;
};

class Ring {
 public:
  Ring(const RecordedModel& model, const std::vector<int>& split) : inboxes_(split.size()) {
    const auto open = [&model] { return RankModel{.recorded = model, .options = {.threads = 1}}; };
    for (int rank = 1; rank < std::ssize(split); ++rank) {
      threads_.emplace_back([this, rank, open] {
        ThreadLink own(inboxes_, rank);
        Member(own, {}).follow(open);
      });
    }
    leader.emplace(link, Machine(), split, [](std::string_view /*note*/) {}).open(open);
  }

 private:
  std::vector<Channel<Message>> inboxes_;
  std::vector<std::jthread> threads_;

 public:
  ThreadLink link{inboxes_, 0};
  std::optional<Leader> leader;
};

void expect_same_bits_on_ranks(const RecordedModel& model) {
  const std::vector<uint64_t> expected = Trace(model, nullptr).bits;
  for (const std::vector<int>& split : {std::vector{1, 1}, {0, 1, 1}, {1, 0}}) {
    Ring ring(model, split);
    EXPECT_TRUE(Trace(model, &*ring.leader).bits == expected) << model.architecture;
  }
}

TEST_P(EveryArchitecture, RanksChangeNoBit) {
  expect_same_bits_on_ranks(FixtureModel(GetParam()).recorded);
}

TEST(Ranks, ChangeNoBitOfEncodersOrOfADraftHead) {
  for (const FixtureModel& model : models_with_other_entries()) {
    expect_same_bits_on_ranks(model.recorded);
  }
}

std::vector<Token> prompt_of(int size, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> prompt(size, kA);
  for (int i = size / 2; i < size; ++i) prompt[i] = Token(kA + random() % 8);
  return prompt;
}

TEST(Ranks, ACrowdInASmallPoolGetsTheRepliesOfEachAlone) {
  for (const char* name : {"llama3", "gemma4", "qwen35", "phi3-long"}) {
    SCOPED_TRACE(name);
    const FixtureModel model(fmt::format(PUNA_TEST_DATA "/models/{}.json", name));
    Requests alone(model.recorded, {.threads = 1}, {.sharing = {.is_on = false}});
    Ring ring(model.recorded, {1, 1, 1});
    const TemporaryFolder folder;
    DiskCache disk(folder.path(), UINT64_MAX, {});
    Requests crowd(model.recorded,
                   {.threads = 1,
                    .batch_size = 23,
                    .cache_limit = alone.context.footprint().pool(8 * kPageCells, 6),
                    .cluster = &*ring.leader},
                   {.parallel = 6,
                    .paces_prompts = true,
                    .sharing = {.kept_bytes = 1 << 30, .disk = &disk},
                    .drafts = {.least = 2}});
    GenerateOptions options = scored_options(20);
    options.choices = 2;
    std::vector<const std::vector<Event>*> replies;
    for (int i = 0; i < 6; ++i) {
      replies.push_back(&crowd.add(prompt_of(20 + 17 * i, i), options));
      std::atomic<bool> has_left = false;
      const Event& dropped = crowd.add(prompt_of(100, 9), options, {CancelFlag(), &has_left})[0];
      for (int step = 0; step < i; ++step) crowd.scheduler.step();
      has_left = true;
      while (!dropped.finish) crowd.scheduler.step();
    }
    crowd.finish();
    for (int i = 0; i < 6; ++i) {
      const std::vector<Event>& expected = alone.add(prompt_of(20 + 17 * i, i), options);
      alone.finish();
      for (const int choice : {0, 1}) {
        EXPECT_EQ(outcome(replies[i]->at(choice)), outcome(expected[choice]));
      }
    }
    EXPECT_EQ(crowd.context.pages().busy_bytes(), 0);
  }
}

// Replies that outnumber the batch take several steps, which bring earlier logits in early.
TEST(Ranks, ChoicesStartFromTheirPromptWhenRepliesOutnumberTheBatch) {
  const FixtureModel model(PUNA_TEST_DATA "/models/llama3.json");
  Requests alone(model.recorded, {.threads = 1}, {});
  Ring ring(model.recorded, {1, 1, 1});
  Requests crowd(model.recorded, {.threads = 1, .batch_size = 1, .cluster = &*ring.leader},
                 {.parallel = 64});
  std::vector<std::pair<const std::vector<Event>*, const std::vector<Event>*>> replies;
  for (int i = 0; i < 24; ++i) {
    GenerateOptions options = scored_options(10 + i * 7 % 20);
    options.choices = 3;
    replies.emplace_back(&crowd.add(prompt_of(1 + i % 3, i), options),
                         &alone.add(prompt_of(1 + i % 3, i), options));
  }
  alone.finish();
  for (int step = 0; step < 2000; ++step) crowd.scheduler.step();
  ASSERT_TRUE(crowd.scheduler.is_idle());
  for (const auto& [got, expected] : replies) {
    for (const int choice : {0, 1, 2}) {
      EXPECT_EQ(outcome(got->at(choice)), outcome(expected->at(choice)));
    }
  }
}

TEST(Ranks, EachHasAStepOfAPromptOrOfRepliesAtOnce) {
  const FixtureModel model(PUNA_TEST_DATA "/models/llama3.json");
  Ring ring(model.recorded, {1, 1});
  Requests crowd(model.recorded, {.threads = 1, .batch_size = 10, .cluster = &*ring.leader},
                 {.parallel = 8, .drafts = {.most = 0}});
  crowd.run(prompt_of(50, 1), scored_options(1));
  EXPECT_EQ(ring.link.most_steps_out, 2);

  for (int i = 0; i < 8; ++i) crowd.add(std::array{Token(kA + i)}, scored_options(50));
  for (int step = 0; step < 10; ++step) crowd.scheduler.step();
  for (int step = 0; step < 20; ++step) {
    ring.link.most_steps_out = 0;
    const int64_t before = crowd.counters.reply_tokens;
    crowd.scheduler.step();
    EXPECT_EQ(ring.link.most_steps_out, 2);
    EXPECT_EQ(crowd.counters.reply_tokens - before, 4);
  }
}

TEST(Ranks, ATokenCostsItsResidualAndAFewNumbers) {
  const FixtureModel model(PUNA_TEST_DATA "/models/llama3.json");
  Ring ring(model.recorded, {1, 1});
  Requests lone(model.recorded, {.threads = 1, .cluster = &*ring.leader}, {});
  lone.run(prompt_of(100, 1), scored_options(1));
  const size_t residual =
      model.recorded.plan.entries.at(Role::main).embedding_width * sizeof(float);
  EXPECT_GT(ring.link.step_bytes, 100 * residual);
  EXPECT_LT(ring.link.step_bytes, 100 * (residual + 20));
}

TEST(Ranks, OfAnotherVersionAreNamed) {
  std::vector<Channel<Message>> inboxes(3);
  const auto follow = [&](int rank, const Machine& machine) {
    ThreadLink link(inboxes, rank);
    Member(link, machine).follow({});
  };
  const std::jthread second(follow, 1, Machine{"1.0", "b"});
  const std::jthread third(follow, 2, Machine{"1.1", "c"});
  ThreadLink link(inboxes, 0);
  EXPECT_THAT(error_of([&] {
                const Leader leader(link, {"1.0", "a"}, {}, {});
              }),
              HasSubstr("versions of Puna: rank 2 on c has 1.1, while rank 0 on a has 1.0"));
}

TEST(Ranks, LayersFollowTheProportions) {
  const std::vector<uint64_t> weights = {10, 10, 10, 10, 40};
  EXPECT_THAT(assign_layers(weights, std::array{1.0, 1.0}), ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(assign_layers(weights, std::array{1.0, 0.0, 3.0}), ElementsAre(0, 0, 2, 2, 2));
}

}  // namespace
}  // namespace puna::ranks
