#include "base/thread_pool.h"

#include <latch>
#include <random>
#include <thread>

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

using Groups = std::vector<ThreadGroup>;

// Teams of several sizes, in two NUMA nodes.
Groups uneven_groups() { return {{9, 0}, {1, 0}, {3, 1}, {20, 1}}; }

void let_workers_fall_asleep() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

// Plain memory, so that ThreadSanitizer sees an item that overlaps another job or its own thread.
TEST(ThreadPool, KeepsJobsApartWhileThreadsSleepAndAreDisplaced) {
  std::mt19937 random(1);
  for (const Groups& groups : {Groups{{2}}, Groups{{7}}, uneven_groups(), Groups{{70}}}) {
    ThreadPool pool(groups);
    std::vector<int> visits(3000);
    std::vector<int> expected(visits.size());
    std::vector<int64_t> by_thread(pool.size());
    for (int job = 0; job < 400; ++job) {
      const auto count = int(random() % (job % 10 == 0 ? visits.size() : 2 * pool.size()));
      const auto yielding = int(random() % 100);
      if (job % 50 == 0) let_workers_fall_asleep();
      pool.run(count, [&](int item, int thread) {
        if (item == yielding) std::this_thread::yield();
        ++visits[item];
        ++by_thread.at(thread);
      });
      for (int item = 0; item < count; ++item) ++expected[item];
      ASSERT_TRUE(visits == expected) << pool.size() << " threads, job " << job;
    }
  }
}

TEST(ThreadPool, RunsMoreItemsThanARangeCanCount) {
  for (const int count : {2046, 2047, 2'500'001}) {
    ThreadPool pool(2);
    std::vector<char> visits(count);
    pool.run(count, [&](int item, int /*thread*/) { ++visits.data()[item]; });
    EXPECT_EQ(std::ranges::count(visits, 1), count);
  }
}

TEST(ThreadPool, WakesASleepingThreadForEachItem) {
  ThreadPool pool(uneven_groups());
  for (const int count : {33, 2, 17, 33}) {
    let_workers_fall_asleep();
    std::latch all_busy(count);
    std::vector<int> items(pool.size());
    pool.run(count, [&](int /*item*/, int thread) {
      all_busy.arrive_and_wait();
      ++items[thread];
    });
    EXPECT_EQ(std::ranges::count(items, 1), count);
  }
}

// Every thread but one is stuck in its first item until all other items have run.
TEST(ThreadPool, AnyThreadStealsFromEveryGroup) {
  ThreadPool pool(uneven_groups());
  for (const int thief : {0, 9, 32}) {
    const int count = 5 * pool.size();
    std::latch all_started(pool.size());
    std::latch rest_done(count - (pool.size() - 1));
    std::vector<int> items(pool.size());
    pool.run(count, [&](int /*item*/, int thread) {
      if (++items[thread] == 1) all_started.arrive_and_wait();
      thread == thief ? rest_done.count_down() : rest_done.wait();
    });
    EXPECT_EQ(items[thief], count - (pool.size() - 1));
  }
}

TEST(ThreadPool, BindsItsWorkersButNeverTheCaller) {
  const auto ids = [] {
    std::vector<int> all;
    for (const Cpu& cpu : allowed_cpus()) all.push_back(cpu.id);
    return all;
  };
  const std::vector<int> all = ids();
  const std::vector<int> first = {all.front()};
  const std::vector<int> last = {all.back()};
  ThreadPool pool({{2, 0, first}, {1, 1, last}});
  std::latch all_busy(3);
  std::vector<std::vector<int>> masks(3);
  pool.run(3, [&](int /*item*/, int thread) {
    all_busy.arrive_and_wait();
    masks[thread] = ids();
  });
  EXPECT_THAT(masks, ElementsAre(all, first, last));
}

TEST(ThreadPool, LogsTheJobsThatThreadsWouldShare) {
  ThreadPool pool(4);
  std::vector<ThreadPool::JobTime> log;
  int on_caller = 0;
  const auto count = [&](int /*item*/, int thread) { on_caller += int(thread == 0); };
  pool.log_jobs(&log);
  for (const int items : {7, 1, 0, 2}) pool.run(items, count);
  pool.log_jobs(nullptr);
  pool.run(5, [](int /*item*/, int /*thread*/) {});
  EXPECT_EQ(on_caller, 10);
  ASSERT_EQ(log.size(), 2);
  EXPECT_EQ(log[0].items, 7);
  EXPECT_EQ(log[1].items, 2);
}

}  // namespace
}  // namespace puna
