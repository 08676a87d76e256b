#pragma once

#include <cstdint>
#include <optional>

#include "base/files.h"

namespace puna {

// The tightest limits of this process's cgroups (v1 or v2) and their parents.
struct CgroupLimits {
  std::optional<int> cpus;
  std::optional<uint64_t> memory;
};
CgroupLimits read_cgroup_limits(const Path& root = "/");

// The CPUs and bytes that this process may use, given its affinity, its cgroups and free memory.
int usable_cpus();
uint64_t usable_memory();

}  // namespace puna
