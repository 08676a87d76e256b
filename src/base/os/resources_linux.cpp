#include "base/os/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

namespace puna {
namespace {

// The first two numbers in a file; 0 for one that is absent, "max" or negative.
std::array<int64_t, 2> read_numbers(const Path& path) {
  std::array<int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return {std::max<int64_t>(numbers[0], 0), std::max<int64_t>(numbers[1], 0)};
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void apply_folder(const Path& folder, CgroupLimits& limits) {
  const std::array<int64_t, 2> v1_quota = {read_numbers(folder / "cpu.cfs_quota_us")[0],
                                           read_numbers(folder / "cpu.cfs_period_us")[0]};
  for (const auto& [quota, period] : {read_numbers(folder / "cpu.max"), v1_quota}) {
    // Rounded down: a thread that is throttled part of the time holds up the others.
    if (quota > 0 && period > 0) {
      tighten(limits.cpus, int(std::clamp<int64_t>(quota / period, 1, 1 << 20)));
    }
  }
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    const int64_t bytes = read_numbers(folder / name)[0];
    if (bytes > 0) tighten(limits.memory, uint64_t(bytes));
  }
}

}  // namespace

CgroupLimits read_cgroup_limits(const Path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;  // none in v2; in v1, also the name of the mount
  std::string group;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, group)) {
    // A container may see its own group at the top of the mount, under a path that is the host's.
    Path folder = root / "sys/fs/cgroup" / controllers;
    apply_folder(folder, limits);
    for (const Path& part : Path(group).relative_path()) apply_folder(folder /= part, limits);
  }
  return limits;
}

int usable_cpus() {
  std::array<cpu_set_t, 8> affinity{};  // 1,024 CPUs each
  sched_getaffinity(0, sizeof affinity, affinity.data());
  const int allowed = std::max(1, CPU_COUNT_S(sizeof affinity, affinity.data()));
  return std::min(allowed, read_cgroup_limits().cpus.value_or(allowed));
}

uint64_t usable_memory() {
  uint64_t bytes = uint64_t(sysconf(_SC_PHYS_PAGES)) * uint64_t(sysconf(_SC_PAGESIZE));
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> bytes) bytes *= 1024;
  }
  return std::min(bytes, read_cgroup_limits().memory.value_or(bytes));
}

}  // namespace puna
