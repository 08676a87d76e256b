#include <cmath>
#include <numeric>

#include "backends/check/self_test.h"
#include "backends/cuda/cuda.h"
#include "backends/cuda/tile_packer.h"
#include "backends/one_sequence.h"
#include "backends/reference/reference.h"
#include "cuda/emulator/emulator.h"
#include "support/testing.h"
#include "weights/quant/random.h"

namespace puna::cuda {
namespace {

class GpuKernels : public ::testing::Test {
 protected:
  struct Outcome {
    std::vector<float> values;
    std::vector<uint8_t> page;
  };

  // One sequence of up to a page, on the GPU and then on the reference.
  std::array<Outcome, 2> run(Value result, const std::vector<Token>& tokens) {
    Plan plan = plan_for(result);
    plan.rounds_to_bfloat = false;  // a GPU keeps more of an activation than BF16 does
    const auto on = [&](std::unique_ptr<Backend> backend) {
      Outcome outcome{run_sequence(*backend, plan, tokens)};
      if (plan.streams.empty()) return outcome;
      outcome.page.resize(plan.streams[0].page_bytes);
      backend->pages().read_page(0, outcome.page);
      return outcome;
    };
    return {on(gpu.make_backend(plan, pool, {})), on(make_reference_backend(plan, pool))};
  }

  std::array<Outcome, 2> multiply(const Tensor& weights, const Tensor& table) {
    Recorder recorder;
    std::vector<Token> tokens(table.rows());
    std::iota(tokens.begin(), tokens.end(), 0);
    return run(linear(recorder.gather({table}), {weights}), tokens);
  }

  const Device& gpu = *find_gpus().gpus[0];
  ThreadPool pool{1};
};

TEST_F(GpuKernels, AreNearTheReferenceWithTheSameBitsInAnyBatch) {
  for (const KernelCheck& check : check_kernels(gpu, pool, 10)) {
    EXPECT_TRUE(check.passed) << check.name << ": " << check.detail;
  }
}

TEST_F(GpuKernels, AFaultyTensorCoreIsFound) {
  emulator::has_faulty_products = true;
  std::vector<std::string> failed;
  for (const auto& [name, passed] : gpu.check_primitives(1)) {
    if (!passed) failed.push_back(name);
  }
  emulator::has_faulty_products = false;
  EXPECT_THAT(failed, ElementsAre("mma of bytes", "mma of halves"));
}

// The largest sums, the extremes of each code, and activations at both ends of a float's range.
TEST_F(GpuKernels, SurviveExtremeCodesAndActivations) {
  std::vector<float> table;
  for (const float value : {1.0F, -1.0F, 0.0F, 1e-12F, 1e20F})
    table.insert(table.end(), 256, value);
  for (const Format* format : supported_formats()) {
    const std::vector<uint8_t> rows = extreme_rows(*format);
    const auto [actual, expected] =
        multiply(tensor_of(*format, 4, 256, rows), tensor_of(kF32, 5, 256, table));
    for (size_t i = 0; i < actual.values.size(); ++i) {
      const float wanted = expected.values[i];
      if (!std::isfinite(wanted)) {
        EXPECT_FALSE(std::isfinite(actual.values[i])) << format->name << " at " << i;
      } else {
        EXPECT_NEAR(actual.values[i], wanted, 1e-3 * std::abs(wanted))
            << format->name << " at " << i;
      }
    }
  }
}

TEST_F(GpuKernels, KeepTheRangeOfFloatWeights) {
  const std::vector<float> ones(2, 1);
  const std::vector<BFloat> weights = {to_bfloat(0x1p70F), to_bfloat(0x1.8p70F),
                                       to_bfloat(0x1p-70F), to_bfloat(0x1p-80F)};
  EXPECT_THAT(multiply(tensor_of(kBF16, 2, 2, weights), tensor_of(kF32, 1, 2, ones))[0].values,
              ElementsAre(0x1.4p71F, 0x1.004p-70F));
}

TEST_F(GpuKernels, CarryInfinityAndNanToTheResult) {
  std::vector<float> table(3 * 32, 1.0F);
  table[5] = INFINITY;
  table[32 + 20] = NAN;
  const std::vector<uint8_t> bytes(4 * 32, 0x30);
  for (const Format* format : {&kQ8_0, &kF16, &kF32}) {
    const auto [actual, expected] =
        multiply(tensor_of(*format, 1, 32, bytes), tensor_of(kF32, 3, 32, table));
    EXPECT_FALSE(std::isfinite(actual.values[0]) || std::isfinite(actual.values[1]))
        << format->name;
    EXPECT_NEAR(actual.values[2], expected.values[2], 1e-5 * expected.values[2]);
  }
  const std::vector<uint8_t> damaged = {0x30, 0x7F};
  EXPECT_TRUE(std::isnan(
      multiply(tensor_of(kF8_E4M3, 1, 2, damaged), tensor_of(kF32, 1, 2, table))[0].values[0]));
}

TEST_F(GpuKernels, IgnoreAMaskedCellThatHalvesCannotHold) {
  for (const Format* format : cache_formats()) {
    for (const float fault : {NAN, 1e6F}) {
      const std::vector<float> table = {1, 1, 2, 1, 1, fault};  // a query, a key and a value
      Recorder recorder(PlanOptions{{format, format}});
      const Value x = recorder.gather({tensor_of(kF32, 2, 3, table)});
      const int cache = recorder.add_cache({1, 1, 1, 2});
      cache_write(cache, x.columns(1, 1), x.columns(2, 1));
      const std::vector<float> out =
          run(attend(x.columns(0, 1), {cache, 1}), {0, 0, 1, 0, 0, 0})[0].values;
      for (const int row : {0, 1, 4, 5})
        EXPECT_NEAR(out[row], 2, 0.01) << format->name << " at " << row;
      EXPECT_TRUE(std::isnan(out[2]) && std::isnan(out[3])) << format->name;  // these do see it
    }
  }
}

// So that saved state can go from one kind of device to another.
TEST_F(GpuKernels, WriteTheReferencesBytesInACell) {
  const std::vector<uint8_t> table = random_weights(kF32, 40 * 90, 8, 1);
  std::vector<Token> tokens(40);
  std::iota(tokens.begin(), tokens.end(), 0);
  for (const Format* format : cache_formats()) {
    Recorder recorder(PlanOptions{{format, format}});
    const Value x = recorder.gather({tensor_of(kF32, 40, 90, table)});
    const int cache = recorder.add_cache({2, 45, 45});
    cache_write(cache, x, apply(Function::sign, x));  // whose largest values tie
    const auto [actual, expected] = run(attend(x, {cache, 1}), tokens);
    EXPECT_TRUE(actual.page == expected.page) << format->name;
  }
}

TEST_F(GpuKernels, ChooseTheBestBlocksAndTheLowestOfEquals) {
  const std::vector<float> table = {1, 0, 1, 1, 1, 2, 1, NAN};  // a query and a key
  Recorder recorder;
  const Value x = recorder.gather({tensor_of(kF32, 4, 2, table)});
  const auto [actual, expected] =
      run(index_topk(x.columns(0, 1), x.columns(1, 1), {.block_cells = 2, .count = 2}),
          {2, 3, 0, 1, 0, 1, 0, 2, 0});
  EXPECT_EQ(actual.values, expected.values);
}

TEST_F(GpuKernels, RoutingPassesOnANan) {
  const std::vector<float> table = {1, NAN, 3};
  Recorder recorder;
  const Routing routing =
      route(recorder.gather({tensor_of(kF32, 1, 3, table)}), {.used = 1, .sigmoid = true});
  EXPECT_THAT(run(concat({routing.choices, routing.weights}), {0})[0].values,
              ElementsAre(0, ::testing::IsNan()));
}

TEST_F(GpuKernels, RefuseWhatIsPastTheirLimits) {
  const std::vector<float> table(2000);
  Recorder recorder;
  const Routing routing = route(recorder.gather({tensor_of(kF32, 1, 2000, table)}), {.used = 1});
  EXPECT_THAT(error_of([&] { run(routing.weights, {0}); }), HasSubstr("the limit is 1024 experts"));
}

TEST(Tiles, AreLittleLargerThanTheFile) {
  for (const Format* format : supported_formats()) {
    const Tensor matrix{"", format, {kTileRows, 1024}};
    const double growth = 4.0 * double(tile_words(matrix)) / double(matrix.size());
    const bool is_dense =
        format == &kTQ1_0 || format->coding.grid.span > 0 || format == &kQ3_K || format == &kIQ4_XS;
    EXPECT_LE(growth, is_dense ? 1.23 : 1) << format->name;
  }
}

}  // namespace
}  // namespace puna::cuda
