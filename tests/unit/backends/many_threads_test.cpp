#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <numeric>

#include "backends/check/self_test.h"
#include "backends/cpu/panel_order.h"
#include "backends/one_sequence.h"
#include "backends/reference/reference.h"
#include "support/testing.h"

namespace puna {
namespace {

// With this many threads, blocks of rows and of query heads are cut small, and segments are shared.
TEST(ManyThreads, EqualTheReferenceOnThreeNumaNodes) {
  ThreadPool pool({{5, 0}, {2, 0}, {9, 1}, {1, 2}});
  for (const KernelCheck& check : check_kernels(*cpu::make_device(), pool, 3)) {
    EXPECT_TRUE(check.passed) << check.name;
  }
}

// Three matrices of 8, 4 and 12 panels with one input, on two nodes of one and three threads.
class TwoNodes : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kernels == nullptr) GTEST_SKIP() << "this CPU has no vector kernels";
    std::iota(numbers.begin(), numbers.end(), -3000.0F);
    Recorder recorder;
    const Value x = recorder.gather({tensor_of(kF32, 768, 8, numbers)});
    const auto times = [&](int first, int rows) -> Value {
      return linear(x, {tensor_of(kF32, 768, 8, numbers).slice_rows(first, rows)});
    };
    plan = plan_for(concat({times(0, 256), times(256, 128), times(384, 384)}));
    weights = std::make_shared<cpu::PackedWeights>(plan, *kernels, pool, LoadOptions());
    order.assign(3, [&](int i) { return &(*weights)[plan.linear_weights()[i]->matrix]; });
  }

  const cpu::Kernels* kernels = cpu::choose_isa().kernels;
  std::vector<float> numbers = std::vector<float>(size_t{768} * 8);
  ThreadPool pool{{{1, 0}, {3, 1}}};
  Plan plan;
  std::shared_ptr<cpu::PackedWeights> weights;
  cpu::PanelOrder order;
};

TEST_F(TwoNodes, TheFirstThreadsRangeIsAQuarterOfEachMatrix) {
  ASSERT_EQ(order.items(), 24);
  ASSERT_EQ(pool.first_item(24, 1), 6);
  std::string places;
  for (int item = 0; item < 14; ++item) {
    places += fmt::format("{}.{} ", order[item].index, order[item].panel);
  }
  EXPECT_EQ(places, "0.0 0.1 1.0 2.0 2.1 2.2 0.2 0.3 0.4 0.5 0.6 0.7 1.1 1.2 ");
  // The third thread starts with the three last panels of the second matrix.
  const cpu::PanelMatrix& second = *order[12].matrix;
  const Bytes first_read = order.first_bytes(pool, 2, SIZE_MAX);
  EXPECT_EQ(first_read.data(), second.packed_panel(1));
  EXPECT_EQ(first_read.size(), 3 * second.panel_bytes);
}

TEST_F(TwoNodes, OnlyTheFirstThreadsPanelsPreferNodeZero) {
  for (int item = 0; item < order.items(); ++item) {
    int policy = 0;
    std::array<uint64_t, 16> nodes{};
    if (syscall(SYS_get_mempolicy, &policy, nodes.data(), 64 * nodes.size(),
                order[item].matrix->packed_panel(order[item].panel), MPOL_F_ADDR) != 0) {
      GTEST_SKIP() << "the system has no NUMA policies, or forbids them";
    }
    EXPECT_EQ(policy == MPOL_PREFERRED && nodes[0] == 1, item < 6) << item;
  }
}

TEST_F(TwoNodes, APoolOfAnotherShapeSharesTheWeights) {
  ThreadPool other(2);
  const auto backend = cpu::make_backend(plan, *kernels, other, {.budget = 0, .shared = weights});
  EXPECT_EQ(run_sequence(*backend, plan, {3, 700}),
            run_sequence(*make_reference_backend(plan, other), plan, {3, 700}));
}

}  // namespace
}  // namespace puna
