#include "runtime/context/scaling.h"

#include "support/testing.h"

namespace puna {
namespace {

TEST(Scaling, FollowsAmdahlsLawAndTheItemsOfEachJob) {
  // 2 s are serial. On four cores the jobs take 12 s, 2 x 6 s and 6 s; or 22.5 s if divided evenly.
  const std::vector<ThreadPool::JobTime> jobs = {{8, 48}, {5, 30}, {2, 12}};
  const Scaling scaling = scaling_of(jobs, 92, 2, 4);
  EXPECT_DOUBLE_EQ(scaling.barriers, 1.5);
  EXPECT_DOUBLE_EQ(scaling.serial_share, 2.0 / 92);
  EXPECT_DOUBLE_EQ(scaling.amdahl_speedup, 92 / 24.5);
  EXPECT_DOUBLE_EQ(scaling.item_speedup, 92.0 / 32);
}

}  // namespace
}  // namespace puna
