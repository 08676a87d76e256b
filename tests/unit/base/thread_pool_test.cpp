#include "base/thread_pool.h"

#include <latch>

#include "support/testing.h"

namespace puna {
namespace {

TEST(ThreadPool, RunsEachItemOnce) {
  for (const int threads : {1, 2, 8}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> visits(job % 37);
      pool.run(int(visits.size()),
               [&](int item, int thread) { visits[item] += thread < threads ? 1 : 100; });
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
    }
  }
}

TEST(ThreadPool, UsesEveryThread) {
  ThreadPool pool(3);
  std::latch all_busy(3);
  std::vector<int> items(3);
  pool.run(3, [&](int /*item*/, int thread) {
    all_busy.arrive_and_wait();
    ++items[thread];
  });
  EXPECT_THAT(items, ElementsAre(1, 1, 1));
}

TEST(ThreadPool, HandsAnErrorToTheCallerAndGoesOn) {
  ThreadPool pool(4);
  const auto fail_at_70 = [](int item, int /*thread*/) {
    if (item == 70) fail("item {}", item);
  };
  EXPECT_EQ(error_of([&] { pool.run(100, fail_at_70); }), "item 70");
  EXPECT_NO_THROW(pool.run(50, fail_at_70));
}

}  // namespace
}  // namespace puna
