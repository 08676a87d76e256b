#include "runtime/placement/placement.h"

#include "architectures/fixture_model.h"
#include "backends/check/self_test.h"
#include "backends/cuda/driver.h"
#include "cuda/emulator/emulator.h"
#include "runtime/placement/local_backend.h"
#include "runtime/tiny_model.h"

namespace puna {
namespace {

using cuda::emulator::usage_of;
using Kind = DeviceChoice::Kind;
constexpr int kCpu = Assignment::kCpu;

std::vector<int> fitted(const std::vector<LayerCost>& costs, const std::vector<uint64_t>& rooms,
                        const DeviceChoice& choice = {}) {
  const std::optional<Assignment> found = fit_layers(costs, rooms, choice);
  return found ? found->of_layers : std::vector<int>();
}

TEST(FitLayers, TakesTheLastOnesAndFillsGpusAlike) {
  const std::vector<LayerCost> costs(6, {10});
  EXPECT_THAT(fitted(costs, {60}), ElementsAre(0, 0, 0, 0, 0, 0));
  EXPECT_THAT(fitted(costs, {29}), ElementsAre(kCpu, kCpu, kCpu, kCpu, 0, 0));
  EXPECT_THAT(fitted(costs, {200, 100}), ElementsAre(0, 0, 0, 0, 1, 1));
  EXPECT_THAT(fitted(costs, {15, 0, 25}), ElementsAre(kCpu, kCpu, kCpu, 0, 2, 2));
  EXPECT_THAT(fitted(costs, {9}), ElementsAre());
}

TEST(FitLayers, DoesExactlyWhatIsAskedOrNothing) {
  const std::vector<LayerCost> costs(4, {10});
  EXPECT_THAT(fitted(costs, {99}, {.layers = 1}), ElementsAre(kCpu, kCpu, kCpu, 0));
  EXPECT_THAT(fitted(costs, {39}, {.layers = 99}), ElementsAre());
  EXPECT_THAT(fitted(costs, {99, 99, 99}, {.shares = {1, 0, 3}}), ElementsAre(0, 2, 2, 2));
  EXPECT_THAT(fitted(costs, {99, 99}, {.shares = {1, 0}}), ElementsAre(0, 0, 0, 0));
}

TEST(FitLayers, LeavesExpertsBehindBeforeLayers) {
  const std::vector<LayerCost> costs = {{1, 10}, {1, 10}, {1, 10}, {2}};
  const std::vector<uint64_t> room = {24};
  EXPECT_THAT(fit_layers(costs, room, {})->of_layers, ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(fit_layers(costs, room, {})->cpu_expert_layers, 2);
  EXPECT_THAT(fitted(costs, {4}), ElementsAre(kCpu, 0, 0, 0));
}

TEST(Devices, AreReadByName) {
  DeviceChoice choice;
  choice.read_names("CUDA2,cuda:0");
  EXPECT_THAT(choice.gpus, ElementsAre("cuda:2", "cuda:0"));
  EXPECT_EQ(chosen_gpus(choice)[0]->name(), "cuda:2");
  for (const char* names : {"vulkan", "cuda:", "cuda:-1", "cuda:0,", "cpu,cuda:0", "cuda:1x", ""}) {
    EXPECT_THAT(error_of([&] { choice.read_names(names); }), HasSubstr("is not a device"));
  }
  EXPECT_THAT(error_of([&] { choice.read_names("cuda:1,cuda1"); }), HasSubstr("named twice"));
  for (const char* numbers : {"", "0,0", "1,-1", "1,nan", "inf", "1,,2"}) {
    EXPECT_THAT(error_of([&] { choice.read_shares(numbers); }), HasSubstr("is not a share"));
  }
  EXPECT_THAT(error_of([&] {
                chosen_gpus({Kind::gpus, {"cuda:3"}});
              }),
              HasSubstr("there is no cuda:3"));
  EXPECT_THAT(error_of([&] {
                chosen_gpus({.kind = Kind::gpus, .shares = {1, 1}});
              }),
              HasSubstr("2 shares for 3 GPUs"));
  EXPECT_THAT(error_of([&] { chosen_gpus({.kind = Kind::cpu, .layers = 5}); }),
              HasSubstr("the device is the CPU"));
}

class Placing : public ::testing::Test {
 protected:
  void TearDown() override {
    for (int gpu = 0; gpu < 3; ++gpu)
      EXPECT_EQ(usage_of(gpu).bytes, 0) << "memory is left on " << gpu;
  }

  static std::vector<float> logits(Context& context, Sequence& sequence, int count,
                                   int wanted = 1) {
    const std::vector<Token> tokens(count, 3);
    const Feed feed{&sequence, tokens, wanted};
    std::vector<float> last;
    context.decode({&feed, 1}, [&](size_t, std::span<const float> row) {
      last.assign(row.begin(), row.end());
    });
    return last;
  }
  static std::string names(const Context& context) {
    return device_names(*context.budget().placement);
  }

  TinyModel model;
};

TEST_F(Placing, OneGpuIsUsedIfItHoldsAllAndSeveralIfTheyAreNamed) {
  EXPECT_EQ(names(Context(model.recorded, {.threads = 1, .devices = {Kind::automatic}})), "cuda:0");
  EXPECT_EQ(
      names(Context(model.recorded, {.threads = 1, .devices = {Kind::gpus, {"cuda:2", "cuda:1"}}})),
      "cuda:2,cuda:1");
  EXPECT_EQ(names(Context(model.recorded,
                          {.threads = 1, .devices = {.kind = Kind::automatic, .layers = 0}})),
            "cpu");
}

// At each limit the context is filled, with the widest step that it allows.
TEST_F(Placing, NeverTakesMoreThanItsLimit) {
  const FixtureModel experts(PUNA_TEST_DATA "/models/qwen3next.json");
  for (const RecordedModel* recorded : {&std::as_const(model.recorded), &experts.recorded}) {
    ContextOptions options{
        .threads = 1, .context_size = 70, .batch_size = 40, .devices = {Kind::gpus, {"cuda:0"}}};
    ThreadPool pool(1);
    const Device& gpu = *chosen_gpus(options.devices)[0];
    require_right_results(gpu, pool);  // which takes memory of its own
    const uint64_t whole = bytes_on(gpu, footprint(*recorded, options));
    std::set<std::vector<std::string>> seen;
    for (uint64_t limit = whole * 7 / 10; limit < whole * 13 / 10; limit += whole / 25) {
      options.devices.memory = limit;
      usage_of(0).most_bytes = 0;
      try {
        Context context(*recorded, options);
        Sequence sequence = context.new_sequence();
        logits(context, sequence, 70, 70);
        seen.insert({names(context), std::to_string(context.budget().placement->host.weights)});
      } catch (const OutOfMemory& error) {
        EXPECT_THAT(error.what(), HasSubstr("no part of the model fits"));
      }
      EXPECT_LE(usage_of(0).most_bytes, limit);
    }
    EXPECT_GE(seen.size(), 3);
    EXPECT_TRUE(seen.contains({"cuda:0", "0"}));
  }
}

TEST_F(Placing, AFullGpuIsAnErrorIfItWasAskedForAndElseARemark) {
  const auto options = [](Kind kind, std::optional<int> layers = {}) {
    return ContextOptions{.threads = 1,
                          .devices = {.kind = kind, .layers = layers, .memory = 1000}};
  };
  EXPECT_THAT(error_of([&] { Context(model.recorded, options(Kind::gpus)); }),
              HasSubstr("--device cpu"));
  EXPECT_THAT(error_of([&] { Context(model.recorded, options(Kind::automatic, 99)); }),
              HasSubstr("lower -ngl"));
  const Context context(model.recorded, options(Kind::automatic));
  EXPECT_THAT(describe(*context.budget().placement),
              ElementsAre(HasSubstr("runs on the CPU, since")));
}

TEST_F(Placing, MemoryThatAnotherProgramTookIsAnErrorThatLosesNothing) {
  Context context(model.recorded, {.threads = 1, .devices = {Kind::gpus, {"cuda:0"}}});
  Sequence sequence = context.new_sequence();
  logits(context, sequence, 60);
  const uint64_t rest = cuda::free_memory(cuda::inventory().gpus[0]);
  usage_of(0).bytes += rest;
  EXPECT_THAT(error_of([&] { logits(context, sequence, 10); }), HasSubstr("no room for"));
  usage_of(0).bytes -= rest;
  Sequence fresh = context.new_sequence();
  EXPECT_EQ(logits(context, sequence, 10), logits(context, fresh, 70));
}

TEST_F(Placing, ContextsShareWeightsThatWereLoadedOnce) {
  ContextOptions options{.threads = 1,
                         .devices = {.kind = Kind::gpus, .gpus = {"cuda:0"}, .layers = 2}};
  const Footprint needs = footprint(model.recorded, options);
  ThreadPool pool(1);
  const SharedWeights weights = load_shared_weights(divide_memory(needs, options), pool, {});
  const uint64_t loaded = usage_of(0).bytes;
  EXPECT_EQ(loaded, weights.placement->parts[1].weights);
  Context alone(model.recorded, options);
  const uint64_t for_one = usage_of(0).bytes - loaded;

  const RecordedModel again = model.recorded;
  options.weights = &weights;
  Context sharing(again, options);
  EXPECT_EQ(usage_of(0).bytes, 2 * for_one);
  Sequence first = alone.new_sequence();
  Sequence second = sharing.new_sequence();
  EXPECT_EQ(logits(alone, first, 5), logits(sharing, second, 5));
}

TEST_F(Placing, AnEarlierPlacementHoldsNoMemoryAndIsKeptUntilTheFreeMemoryChanges) {
  ContextOptions options{.threads = 1, .devices = {Kind::automatic}};
  options.placement = Context(model.recorded, options).budget().placement;
  EXPECT_EQ(usage_of(0).bytes, 0);
  EXPECT_EQ(Context(model.recorded, options).budget().placement, options.placement);

  const uint64_t all = cuda::free_memory(cuda::inventory().gpus[0]);
  usage_of(0).bytes += all;
  EXPECT_THAT(names(Context(model.recorded, options)), ::testing::Not(HasSubstr("cuda:0")));
  usage_of(0).bytes -= all;
}

TEST_F(Placing, DecodingReplaysOneGraph) {
  Context context(model.recorded, {.threads = 1, .devices = {Kind::gpus, {"cuda:0"}}});
  Sequence sequence = context.new_sequence();
  logits(context, sequence, 70);
  logits(context, sequence, 1);
  const int graphs = usage_of(0).graphs;
  for (int i = 0; i < 70; ++i) logits(context, sequence, 1);
  EXPECT_EQ(usage_of(0).graphs, graphs);
}

}  // namespace
}  // namespace puna
