// Low-rank terms in a batch. The end-to-end tests compare their values with PEFT's.
#include <random>

#include "runtime/tiny_model.h"
#include "support/requests.h"
#include "support/testing.h"

namespace puna {
namespace {

class AdaptersTest : public ::testing::Test {
 protected:
  // The second has more than a panel of ranks, and more than a slab.
  AdaptersTest() {
    add_adapter(kF32, 3, 1);
    add_adapter(kBF16, 290, 0);
  }

  void add_adapter(const Format& format, int rank, float scale) {
    Plan& plan = adapted.recorded.plan;
    const auto add = [&](const Tensor& matrix, std::vector<LowRank>& terms) {
      terms.push_back({int(plan.adapters.size()), random_matrix(format, matrix.rows(), rank),
                       random_matrix(format, rank, matrix.columns()), 0.1F / float(rank)});
    };
    for (Op& op : plan.entries.at(Role::main).ops) {
      if (auto* gather = std::get_if<Gather>(&op.kind)) add(gather->table, gather->terms);
      if (auto* linear = std::get_if<Linear>(&op.kind)) {
        add(linear->weights.matrix, linear->weights.terms);
        if (linear->gate) add(linear->gate->matrix, linear->gate->terms);
      }
    }
    plan.adapters.push_back({.digest = {uint64_t(rank), 0}, .scale = scale});
  }

  Tensor random_matrix(const Format& format, int rows, int columns) {
    Tensor matrix{"", &format, {rows, columns}};
    matrix.bytes =
        storage.emplace_back(random_weights(format, matrix.weights(), 1, storage.size()));
    return matrix;
  }

  static std::vector<Token> text(int count) {
    std::mt19937 random(1);
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = Token(kA + random() % 8);
    return tokens;
  }

  static GenerateOptions with(std::vector<float> scales) {
    GenerateOptions options = scored_options(6);
    options.adapter_scales = std::move(scales);
    return options;
  }

  static std::vector<double> alone(const TinyModel& model, std::vector<float> scales) {
    return outcome(
        Requests(model.recorded, {.threads = 1}, {}).run(text(30), with(std::move(scales))));
  }

  TinyModel plain;
  TinyModel adapted;
  std::deque<std::vector<uint8_t>> storage;
};

TEST_F(AdaptersTest, ScalesOfZeroGiveTheModelsOwnBitsAndNoScalesTheAdaptersOwn) {
  EXPECT_EQ(alone(adapted, {0, -0.0F}), alone(plain, {}));
  EXPECT_EQ(alone(adapted, {}), alone(adapted, {1, 0}));
  EXPECT_NE(alone(adapted, {}), alone(plain, {}));
}

TEST_F(AdaptersTest, BatchMatesAdaptersChangeNoBit) {
  const std::vector<std::vector<float>> choices = {{1, 0}, {0, 0}, {0.5, -2}, {0, 1}, {2, 0}};
  Requests requests(adapted.recorded, {.threads = 3, .batch_size = 47}, {.parallel = 8});
  std::vector<const Event*> replies;
  replies.reserve(choices.size());
  for (const auto& scales : choices) replies.push_back(requests.add(text(30), with(scales)).data());
  requests.finish();
  EXPECT_GT(requests.counters.sequences_in_steps, 2 * requests.counters.steps);
  for (size_t i = 0; i < choices.size(); ++i) {
    EXPECT_EQ(outcome(*replies[i]), alone(adapted, choices[i]));
  }
}

TEST_F(AdaptersTest, PrefixesAreSharedOnlyAtTheSameScales) {
  Requests requests(adapted.recorded, {.threads = 1}, {.sharing = {.kept_bytes = 1 << 30}});
  const std::vector<std::vector<float>> choices = {{1, 0}, {0, 1}, {0, 0}, {0.5, 0}, {1, 1}};
  for (const int cached : {0, 29}) {
    for (const auto& scales : choices) {
      const Event& reply = requests.run(text(30), with(scales));
      EXPECT_EQ(reply.usage.cached_tokens, cached);
      EXPECT_EQ(outcome(reply), alone(adapted, scales));
    }
  }
}

TEST_F(AdaptersTest, ARequestNeedsAFiniteScaleForEach) {
  Requests requests(adapted.recorded, {.threads = 1}, {});
  EXPECT_THROW(requests.add(text(3), with({1})), Error);
  EXPECT_THROW(requests.add(text(3), with({1, INFINITY})), Error);
}

}  // namespace
}  // namespace puna
