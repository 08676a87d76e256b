#include "backends/cpu/expert_fetcher.h"
#include "backends/cpu/weights.h"
#include "plan/recorder.h"
#include "support/testing.h"

namespace puna::cpu {
namespace {

// Two layers of five experts, with a grouped product and a head that every token uses.
class FromDisk : public ::testing::Test {
 protected:
  static constexpr int kExperts = 5;
  static constexpr int kWidth = 64;

  void SetUp() override {
    if (kernels == nullptr) GTEST_SKIP() << "this CPU has no vector kernels";
  }

  // The matrices are untouched zeros that pass for a mapped file.
  void record(int hidden) {
    file = Mapping::allocate(size_t{1} << 30);
    size_t used = 0;
    const auto matrix = [&](const std::string& name, int rows, int columns) {
      Tensor tensor{name, &kQ8_0, {rows, columns}, {}, true};
      tensor.bytes = file.bytes().subspan(used, tensor.size());
      used += tensor.size();
      names[tensor.bytes.data()] = name;
      return Weights{tensor};
    };
    Recorder recorder;
    Value x = recorder.gather({matrix("table", 8, kWidth).matrix});
    for (const std::string layer : {"0 ", "1 "}) {
      std::vector<Linear> ups;
      std::vector<Linear> downs;
      for (int i = 0; i < kExperts; ++i) {
        ups.push_back({matrix(layer + "up " + std::to_string(i), hidden, kWidth),
                       matrix(layer + "gate " + std::to_string(i), hidden, kWidth)});
        downs.push_back({matrix(layer + "down " + std::to_string(i), kWidth, hidden)});
      }
      const Routing routing = route(linear(x, matrix("router", kExperts, kWidth)), {.used = 2});
      const Value inner = expert_linear(x, routing.choices, std::move(ups));
      x = combine(expert_linear(inner, routing.choices, std::move(downs)), routing.weights);
    }
    x = grouped_linear(x, {matrix("group", 32, 32), matrix("group", 32, 32)});
    recorder.end_entry(Role::main, linear(x, matrix("head", 8, kWidth)));
    plan = std::move(recorder).finish();
    for (const Op& op : plan.entries.at(Role::main).ops) {
      if (is_routed(op)) banks.push_back(&std::get<ExpertLinear>(op.kind));
    }
    expert_bytes = kQ8_0.bytes_for(size_t{2} * kExperts * 3 * hidden * kWidth);
  }

  ExpertFetcher fetcher(uint64_t budget) {
    weights.emplace(plan, *kernels, pool, LoadOptions{budget});
    return {plan,
            *weights,
            pool,
            {[this](Bytes range) { events.push_back(names.at(range.data())); },
             [this] { return bytes_read; }}};
  }

  std::vector<std::string> events_of(ExpertFetcher& fetcher, int bank,
                                     const std::vector<int>& chosen) {
    fetcher.run(*banks[bank], chosen, [&](size_t first, size_t end) {
      events.push_back(fmt::format("compute {} to {}", first, end));
    });
    return std::exchange(events, {});
  }

  const Kernels* kernels = available_isas().back().kernels;
  const uint64_t shared_bytes = kQ8_0.bytes_for((2 * kExperts + 8) * kWidth + 2 * 32 * 32);
  uint64_t expert_bytes = 0;
  ThreadPool pool{1};
  Mapping file;
  std::map<const uint8_t*, std::string> names;
  Plan plan;
  std::vector<const ExpertLinear*> banks;
  std::optional<PackedWeights> weights;
  std::vector<std::string> events;
  uint64_t bytes_read = 0;
};

TEST_F(FromDisk, SharedWeightsComeFirstAndExpertsArePackedOnlyIfAllFit) {
  record(32);
  const auto packed_bytes = [&](uint64_t budget) {
    uint64_t bytes = 0;
    for (const Tensor* matrix : matrices_to_pack(plan, budget)) bytes += matrix->size();
    return bytes;
  };
  EXPECT_EQ(packed_bytes(shared_bytes + expert_bytes), shared_bytes + expert_bytes);
  EXPECT_EQ(packed_bytes(shared_bytes + expert_bytes - 1), shared_bytes);
  EXPECT_EQ(packed_bytes(shared_bytes), shared_bytes);
  EXPECT_EQ(packed_bytes(0), 0);
}

TEST_F(FromDisk, RoutingFetchesAllOfTheChosenExpertsAndNoOthers) {
  record(32);
  ExpertFetcher own = fetcher(shared_bytes);
  EXPECT_THAT(events_of(own, 2, {1, 4}), ElementsAre("1 up 1", "1 gate 1", "1 up 4", "1 gate 4",
                                                     "1 down 1", "1 down 4", "compute 0 to 2"));
  EXPECT_THAT(events_of(own, 3, {1, 4}), ElementsAre("compute 0 to 2"));
}

TEST_F(FromDisk, PackedExpertsAreNotFetched) {
  record(32);
  ExpertFetcher own = fetcher(UINT64_MAX);
  EXPECT_THAT(events_of(own, 0, {1, 4}), ElementsAre("compute 0 to 2"));
}

TEST_F(FromDisk, AnExpertIsFetchedAgainOnlyAfterReadsThatCouldHaveEvictedIt) {
  record(32);
  ExpertFetcher own = fetcher(shared_bytes);
  events_of(own, 0, {1});
  bytes_read += 1 << 20;
  EXPECT_THAT(events_of(own, 0, {1, 2}),
              ElementsAre("0 up 2", "0 gate 2", "0 down 2", "compute 0 to 2"));
  bytes_read += 1 << 30;
  EXPECT_THAT(events_of(own, 0, {1}),
              ElementsAre("0 up 1", "0 gate 1", "0 down 1", "compute 0 to 1"));
}

TEST_F(FromDisk, LargeExpertsArriveAWaveAhead) {
  record(ExpertFetcher::kWaveBytes / 2 / kWidth);  // so that two matrices fill a wave
  ExpertFetcher own = fetcher(shared_bytes);
  EXPECT_THAT(events_of(own, 0, {0, 2, 3}),
              ElementsAre("0 up 0", "0 gate 0", "0 up 2", "0 gate 2", "compute 0 to 1", "0 up 3",
                          "0 gate 3", "compute 1 to 2", "0 down 0", "0 down 2", "compute 2 to 3"));
  EXPECT_THAT(events_of(own, 1, {0, 2, 3}),
              ElementsAre("0 down 3", "compute 0 to 2", "compute 2 to 3"));
}

}  // namespace
}  // namespace puna::cpu
