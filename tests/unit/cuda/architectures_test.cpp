// Whole models on emulated GPUs, through chunks, copies, guesses and moved pages.
#include <cmath>

#include "architectures/trace.h"
#include "runtime/placement/placement.h"

namespace puna {
namespace {

using Kind = DeviceChoice::Kind;

// Of the largest result. Attention rounds its queries and weights to halves, which have 11 bits.
constexpr double kTolerance = 2e-3;

void expect_near(const Trace& actual, const Trace& expected) {
  ASSERT_EQ(actual.results.size(), expected.results.size());
  double largest = 0;
  double error = 0;
  for (size_t i = 0; i < actual.results.size(); ++i) {
    ASSERT_TRUE(std::isfinite(actual.results[i]));
    largest = std::max<double>(largest, std::abs(expected.results[i]));
    error = std::max<double>(error, std::abs(actual.results[i] - expected.results[i]));
  }
  EXPECT_LE(error, kTolerance * largest);
}

void check_on_gpus(const RecordedModel& model) {
  SCOPED_TRACE(model.architecture);
  const Trace on_cpu(model, {.threads = 1});
  const Trace on_gpu(model, {.threads = 1, .devices = {Kind::gpus, {"cuda:0"}}});
  expect_near(on_gpu, on_cpu);

  // Other kernels, other graphs and other GPUs, but the same kind.
  const DeviceChoice spread{.kind = Kind::gpus, .gpus = {"cuda:1", "cuda:2"}, .shares = {1, 1}};
  EXPECT_TRUE(Trace(model, {.threads = 1, .batch_size = 7, .devices = spread}).bits == on_gpu.bits);

  const DeviceChoice mixed{
      .kind = Kind::gpus, .gpus = {"cuda:0"}, .layers = 2, .cpu_expert_layers = INT32_MAX};
  expect_near(Trace(model, {.threads = 1, .devices = mixed}), on_cpu);
}

TEST_P(EveryArchitecture, IsNearTheCpuAndHasTheSameBitsInAnyBatch) {
  check_on_gpus(FixtureModel(GetParam()).recorded);
}

TEST(OtherEntries, AreNearTheCpuAndHaveTheSameBitsInAnyBatch) {
  for (const FixtureModel& model : models_with_other_entries()) check_on_gpus(model.recorded);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryArchitecture, ::testing::ValuesIn(fixtures()),
                         fixture_name);

}  // namespace
}  // namespace puna
