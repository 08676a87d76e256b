#include "base/os/resources.h"

#include <sched.h>

#include <thread>

#include "base/os/thread_placement.h"
#include "support/testing.h"

namespace puna {
namespace {

TEST(Cgroups, Version2TakesTheTightestOfAGroupAndItsParents) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/outer/memory.max", "3000\n");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "5000\n");
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, 2);
  EXPECT_EQ(read_cgroup_limits(root.path()).memory, 3000);
}

TEST(Cgroups, Version1InAContainerThatSeesTheHostsPath) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, 2);
  EXPECT_EQ(read_cgroup_limits(root.path()).memory, 4096);
}

TEST(Cgroups, NoQuotaIsNoLimitAndASmallOneIsOneCpu) {
  const TemporaryFolder root;
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, std::nullopt);
  root.write("proc/self/cgroup", "3:cpu:/job\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, std::nullopt);
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, 1);
}

TEST(Resources, CpusFollowTheAffinity) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cpus(), 1);
    EXPECT_EQ(default_threads(), 1);
  }).join();
}

}  // namespace
}  // namespace puna
