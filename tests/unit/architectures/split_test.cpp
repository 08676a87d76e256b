// Every architecture that has a fixture, cut into parts.
#include <numeric>

#include "architectures/trace.h"
#include "backends/reference/reference.h"
#include "runtime/placement/cluster.h"
#include "runtime/placement/placement.h"
#include "runtime/split/split_backend.h"

namespace puna::split {
namespace {

Cut a_part_for_each_layer(const Plan& plan) {
  const Layers layers = find_layers(plan);
  std::vector<int> parts(layers.count + 1);
  std::iota(parts.begin(), parts.end(), 0);
  return cut_plan(plan, layers.owners(parts), layers.count + 1);
}

Cut cut_by(const Plan& plan, int parts, const std::function<int(const Op&)>& owner) {
  OpNumbers owners;
  for (const auto& [role, entry] : plan.entries) {
    std::ranges::transform(entry.ops, std::back_inserter(owners[role]), owner);
  }
  return cut_plan(plan, owners, parts);
}

Cut cut_at_random(const Plan& plan) {
  std::mt19937 random(3);
  return cut_by(plan, 3, [&](const Op& /*op*/) { return int(random() % 3); });
}

class InTurn final : public Cluster {
 public:
  InTurn(Cut cut, bool cuts_again) : cut_(std::move(cut)), cuts_again_(cuts_again) {}

  int usual_threads() const override { return 1; }
  Budget divide_memory(const Footprint& /*needs*/, const ContextOptions& /*options*/) override {
    return {1 << 30, 1 << 30, 1 << 30, std::make_shared<Placement>()};
  }
  std::unique_ptr<Backend> load(const ContextOptions& /*options*/, ThreadPool& pool) override {
    // The reference back end lays out its pages in another way.
    const BackendFactory mixed = [&](int part, const Plan& plan) {
      return part % 2 == 0 ? cpu_device().make_backend(plan, pool, {})
                           : make_reference_backend(plan, pool);
    };
    if (!cuts_again_) return make_backend(cut_, mixed);
    return make_backend(cut_, [&](int /*part*/, const Plan& plan) {
      return make_backend(cut_at_random(plan), mixed);
    });
  }

 private:
  Cut cut_;
  bool cuts_again_;
};

void expect_same_bits_in_parts(const RecordedModel& model) {
  const std::vector<uint64_t> expected = Trace(model, nullptr).bits;
  const auto agrees = [&](Cut cut, bool cuts_again = false) {
    InTurn parts(std::move(cut), cuts_again);
    return Trace(model, &parts).bits == expected;
  };
  SCOPED_TRACE(model.architecture);
  const auto experts = [](const Op& op) {
    return int(std::holds_alternative<ExpertLinear>(op.kind));
  };
  EXPECT_TRUE(agrees(a_part_for_each_layer(model.plan)));
  EXPECT_TRUE(agrees(cut_by(model.plan, 2, experts)));
  EXPECT_TRUE(agrees(cut_at_random(model.plan)));
  const Layers layers = find_layers(model.plan);
  std::vector<int> ring(layers.count + 1, 1);
  ring.front() = ring.back() = 0;
  EXPECT_TRUE(agrees(cut_plan(model.plan, layers.owners(ring), 2), true));
}

TEST_P(EveryArchitecture, PartsChangeNoBit) {
  expect_same_bits_in_parts(FixtureModel(GetParam()).recorded);
}

TEST(Split, PartsChangeNoBitOfEncodersOrOfADraftHead) {
  for (const FixtureModel& model : models_with_other_entries()) {
    expect_same_bits_in_parts(model.recorded);
  }
}

TEST_P(EveryArchitecture, EachLayerIsOneRunWithItsOwnWeights) {
  const FixtureModel model(GetParam());
  const Plan& plan = model.recorded.plan;
  const Layers layers = find_layers(plan);
  const Cut cut = a_part_for_each_layer(plan);
  const std::vector<split::Run>& runs = cut.runs.at(Role::main);
  ASSERT_EQ(std::ssize(runs), layers.count + 1);
  for (int i = 0; i <= layers.count; ++i) {
    EXPECT_EQ(runs[i].part, i);
    EXPECT_EQ(footprint(model.recorded, cut.parts[i].plan, {}).weights, layers.weights[i]);
  }
  EXPECT_EQ(std::accumulate(layers.weights.begin(), layers.weights.end(), uint64_t{0}),
            footprint(model.recorded, {}).weights);
  // Two models carry more than the residual, and one has a layer that only predicts further tokens.
  const std::string& name = model.recorded.architecture;
  EXPECT_EQ(layers.count, model.recorded.layers - int(GetParam().stem() == "glm4moe.gguf"));
  if (name == "gemma4" || name == "qwen4exp") return;
  for (const split::Run& run : std::span(runs).subspan(1)) {
    EXPECT_EQ(run.carried_width, plan.entries.at(Role::main).embedding_width);
  }
}

std::vector<int> parts_of(const Cut& cut, Role role) {
  std::vector<int> parts;
  for (const Run& run : cut.runs.at(role)) parts.push_back(run.part);
  return parts;
}

TEST(Split, ADecodersLayersFollowItsEncodersAndADraftHeadFollowsAll) {
  const std::deque<FixtureModel> models = models_with_other_entries();
  const Cut t5 = a_part_for_each_layer(models.front().recorded.plan);
  EXPECT_THAT(parts_of(t5, Role::encoder), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(parts_of(t5, Role::main), ElementsAre(2, 3, 4));
  const Cut drafting = a_part_for_each_layer(models.back().recorded.plan);
  EXPECT_THAT(parts_of(drafting, Role::draft), ElementsAre(models.back().recorded.layers));
}

TEST(Split, APoolLeavesEachPartRoomForItsShares) {
  const FixtureModel model(PUNA_TEST_DATA "/models/llama3.json");
  const Plan& plan = model.recorded.plan;
  const Cut cut = a_part_for_each_layer(plan);
  EXPECT_EQ(cut.parts.back().plan.streams[0].page_bytes, 0);
  EXPECT_EQ(largest_pool(plan, cut.parts[0].plan, 1000), 1000 * model.recorded.layers);
}

}  // namespace
}  // namespace puna::split
