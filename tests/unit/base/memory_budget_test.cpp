#include "base/memory_budget.h"

#include <list>

#include "support/testing.h"

namespace puna {
namespace {

constexpr uint64_t kBudgetUnit = 1 << 20;

// Adds holders of `units` each until one is turned down, and returns how many fitted.
int fill_budget(std::list<MemoryLease>& leases, MemoryBudget& budget, uint64_t units,
                MemoryLease::Use use = MemoryLease::Use::new_work) {
  int count = 0;
  while (leases.emplace_back(budget, use).try_add(units * kBudgetUnit)) ++count;
  return count;
}

TEST(MemoryBudget, LargeHoldersLeaveRoomForSmallOnesAndThoseForResults) {
  MemoryBudget budget(64 * kBudgetUnit);
  for (int round = 0; round < 2; ++round) {
    std::list<MemoryLease> leases;
    EXPECT_EQ(fill_budget(leases, budget, 16), 3);
    EXPECT_EQ(fill_budget(leases, budget, 1), 8);
    EXPECT_EQ(fill_budget(leases, budget, 1, MemoryLease::Use::results), 8);
    EXPECT_TRUE(MemoryLease(budget).try_add(MemoryBudget::kFreeBytes));
    EXPECT_FALSE(MemoryLease(budget).try_add(MemoryBudget::kFreeBytes + 1));
  }
}

TEST(MemoryBudget, AnOversizeHolderGoesAloneAndHoldsUpNoOther) {
  MemoryBudget strict(64 * kBudgetUnit);
  EXPECT_FALSE(MemoryLease(strict).try_add(49 * kBudgetUnit));
  MemoryBudget budget(64 * kBudgetUnit, true);
  std::list<MemoryLease> leases;
  EXPECT_EQ(fill_budget(leases, budget, 100), 1);
  EXPECT_EQ(fill_budget(leases, budget, 16), 3);
  leases.front().release();
  EXPECT_EQ(fill_budget(leases, budget, 100), 1);
}

}  // namespace
}  // namespace puna
