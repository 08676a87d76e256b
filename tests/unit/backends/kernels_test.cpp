#include <sys/mman.h>

#include <cmath>
#include <numeric>
#include <random>

#include "backends/check/self_test.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"
#include "backends/one_sequence.h"
#include "backends/reference/reference.h"
#include "support/testing.h"

namespace puna {
namespace cpu {
namespace emulated_avx2 {
extern const Kernels kKernels;
}
namespace emulated_avxvnni {
extern const Kernels kKernels;
}
namespace emulated_avx512 {
extern const Kernels kKernels;
}
namespace emulated_avx512zen {
extern const Kernels kKernels;
}
}  // namespace cpu

namespace {

std::vector<cpu::Isa> vector_isas() {
  std::vector<cpu::Isa> isas = cpu::available_isas();
  isas[0] = {"emulated_avx2", &cpu::emulated_avx2::kKernels};
  isas.push_back({"emulated_avxvnni", &cpu::emulated_avxvnni::kKernels});
  isas.push_back({"emulated_avx512", &cpu::emulated_avx512::kKernels});
  isas.push_back({"emulated_avx512zen", &cpu::emulated_avx512zen::kKernels});
  return isas;
}

class Kernels : public ::testing::TestWithParam<cpu::Isa> {
 protected:
  // One sequence of `tokens`, which must give the reference's bits, or a NaN where it has one.
  std::vector<float> run(Value result, const std::vector<Token>& tokens) {
    const Plan plan = plan_for(result);
    const auto expected = run_sequence(*make_reference_backend(plan, pool), plan, tokens);
    auto actual = run_sequence(*device->make_backend(plan, pool, {}), plan, tokens);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::isnan(expected[i]) && std::isnan(actual[i])) continue;
      EXPECT_EQ(std::bit_cast<uint32_t>(actual[i]), std::bit_cast<uint32_t>(expected[i]))
          << "at " << i;
    }
    return actual;
  }

  std::vector<float> multiply(const Tensor& weights, const Tensor& table,
                              const std::vector<Token>& tokens) {
    Recorder recorder;
    return run(linear(recorder.gather({table}), {weights}), tokens);
  }

  std::unique_ptr<Device> device = cpu::make_device(GetParam());
  ThreadPool pool{2};
};

TEST_P(Kernels, EqualTheReferenceOnRandomShapes) {
  for (uint64_t seed = 10; seed < 13; ++seed) {
    for (const KernelCheck& check : check_kernels(*device, pool, seed)) {
      EXPECT_TRUE(check.passed) << check.name << ", seed " << seed;
    }
  }
}

// Constant activations become the largest codes, for the sums that come closest to overflowing 16
// bits.
TEST_P(Kernels, SurviveExtremeCodesAndActivations) {
  std::vector<float> table;
  for (const float value : {1.0F, -1.0F, 0.0F, 1e-38F, 1e-30F, 1e30F}) {
    table.insert(table.end(), 256, value);
  }
  for (int i = 0; i < 256; ++i) table.push_back(i % 4 < 2 ? 1 : -1);
  for (const Format* format : supported_formats()) {
    SCOPED_TRACE(format->name);
    const std::vector<uint8_t> rows = extreme_rows(*format);
    const Tensor weights = tensor_of(*format, 4, 256, rows);
    multiply(weights, tensor_of(kF32, 7, 256, table), {0, 1, 2, 3, 4, 5, 6});
    multiply(weights, tensor_of(kF32, 7, 256, table), {0, 1, 2, 3, 4, 5, 6, 0, 1, 6});
  }
}

// A single row goes through Format::unpack, and a whole panel need not. Any bytes will do, and the
// last of them are the last that can be read, as in a mapped file.
TEST_P(Kernels, PackAWholePanelAsTheyPackEachRow) {
  constexpr size_t kReadable = size_t{1} << 17;
  const Mapping file = Mapping::allocate(2 * kReadable);
  std::generate_n(file.data(), kReadable, std::mt19937(1));
  ASSERT_EQ(mprotect(file.data() + kReadable, kReadable, PROT_NONE), 0);
  for (const Format* format : supported_formats()) {
    const cpu::Family& family = GetParam().kernels->family(*format);
    for (const int blocks : {1, format->is_integer() ? 3 : 128, format->is_integer() ? 4 : 203}) {
      const int columns = blocks * format->block_weights;
      const size_t row_bytes = format->bytes_for(columns);
      const uint8_t* rows = file.data() + kReadable - cpu::kPanelRows * row_bytes;
      std::vector<uint8_t> by_rows(family.panel_bytes(columns));
      std::vector<uint8_t> whole(by_rows.size(), 0xAA);
      for (int row = 0; row < cpu::kPanelRows; ++row) {
        family.pack(*format, rows + row * row_bytes, row, 1, columns, by_rows.data());
      }
      family.pack(*format, rows, 0, cpu::kPanelRows, columns, whole.data());
      EXPECT_TRUE(whole == by_rows) << format->name << ", " << columns << " columns";
    }
  }
}

TEST_P(Kernels, SumHalvesInSinglePrecision) {
  const std::vector<Half> row(4096, to_half(64));
  const Tensor tensor = tensor_of(kF16, 1, 4096, row);
  EXPECT_THAT(multiply(tensor, tensor, {0}), ElementsAre(16777216.0F));
}

// A BF16 dot instruction flushes denormals, and an FMA does not.
TEST_P(Kernels, AgreeOnTinyBFloats) {
  std::mt19937 random(1);
  std::vector<BFloat> values(size_t{100} * 7);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t exponent = i / 7 + random() % 3;
    values[i] = BFloat((random() & 0x807F) | exponent << 7);
  }
  const Tensor table = tensor_of(kBF16, 100, 7, values);
  std::vector<Token> tokens(100);
  std::iota(tokens.begin(), tokens.end(), 0);
  EXPECT_NE(multiply(table.slice_rows(1, 99), table, tokens).back(), 0);
}

TEST_P(Kernels, CarryInfinityAndNanThroughQuantization) {
  std::vector<float> table(64, 1.0F);
  table[5] = INFINITY;
  table[32 + 20] = NAN;
  const std::vector<uint8_t> block(34, 0x30);
  for (const float value :
       multiply(tensor_of(kQ8_0, 1, 32, block), tensor_of(kF32, 2, 32, table), {0, 1})) {
    EXPECT_FALSE(std::isfinite(value));
  }
}

TEST_P(Kernels, IgnoreANanInAMaskedCell) {
  const std::vector<float> table = {1, 2, NAN, NAN};
  Recorder recorder;
  const Value x = recorder.gather({tensor_of(kF32, 2, 2, table)});
  const int cache = recorder.add_cache({1, 2, 2, 2});
  cache_write(cache, x, x);
  const Value mixed = attend(x, {cache, 1});
  const std::vector<float> out = run(mixed, {0, 0, 1, 0, 0, 0});
  for (const int row : {0, 1, 4, 5}) EXPECT_EQ(out[2 * row + 1], 2) << row;
  EXPECT_TRUE(std::isnan(out[6]));  // this row does see it
}

TEST_P(Kernels, ChooseTheBestBlocksAndTheLowestOfEquals) {
  const std::vector<float> table = {1, 0, 1, 1, 1, 2, 1, NAN};  // a query and a key
  Recorder recorder;
  const Value x = recorder.gather({tensor_of(kF32, 4, 2, table)});
  const std::vector<float> lists =
      run(index_topk(x.columns(0, 1), x.columns(1, 1), {.block_cells = 2, .count = 2}),
          {2, 3, 0, 1, 0, 1, 0, 2, 0});
  const auto list = [&](size_t row) { return std::vector(&lists[3 * row], &lists[3 * row] + 3); };
  constexpr float kNone = IndexTopK::kNoBlock;
  EXPECT_THAT(list(0), ElementsAre(0, kNone, kNone));
  EXPECT_THAT(list(4), ElementsAre(0, 1, 2));
  EXPECT_THAT(list(5), ElementsAre(1, 2, kNone));
  EXPECT_THAT(list(8), ElementsAre(1, 3, 4));
}

TEST_P(Kernels, IgnoreANanInABlockThatWasNotChosen) {
  const std::vector<float> table = {1, 1, 2, 1, 0, NAN};  // the index's query and key, and a value
  Recorder recorder;
  const Value x = recorder.gather({tensor_of(kF32, 2, 3, table)});
  const Value blocks = index_topk(x.columns(0, 1), x.columns(1, 1), {.block_cells = 2, .count = 1});
  const int cache = recorder.add_cache({1, 1, 1});
  cache_write(cache, x.columns(2, 1), x.columns(2, 1));
  const std::vector<float> out =
      run(attend(x.columns(0, 1), {.cache = cache, .scale = 1, .block_cells = 2}, blocks),
          {0, 0, 1, 1, 0});
  for (const int row : {0, 1, 3, 4}) EXPECT_EQ(out[row], 2) << row;
  EXPECT_TRUE(std::isnan(out[2]));  // its block is unfinished, so it is seen
}

INSTANTIATE_TEST_SUITE_P(Each, Kernels, ::testing::ValuesIn(vector_isas()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace puna
