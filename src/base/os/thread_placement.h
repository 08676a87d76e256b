#pragma once

#include "base/os/topology.h"

// How many threads compute by default, and where they run.
namespace puna {

// One thread for each physical core of `cpus`, without the slow cores of a hybrid CPU.
int default_threads(std::span<const Cpu> cpus);
// The same for the calling thread's affinity mask, within the quota of its cgroups.
int default_threads();

// Consecutive threads of a pool that run near each other.
struct ThreadGroup {
  int threads = 0;
  int node = 0;                // the NUMA node of `cpus`
  std::vector<int> cpus = {};  // each thread may run on any of them; empty if it is not bound
};

// Spreads threads over the L3 caches or NUMA nodes of `cpus`, in the order of their nodes. Threads
// that take only a small part of the cores are one unbound group: the system knows better which
// cores other programs leave free.
std::vector<ThreadGroup> place_threads(int threads, std::span<const Cpu> cpus);

}  // namespace puna
