#pragma once

#include <span>
#include <vector>

namespace puna {

// A logical CPU: one hardware thread. `id` and `node` are the system's own numbers.
struct Cpu {
  int id = 0;
  int core = 0;                // the same for SMT siblings
  int cache = -1;              // the same for CPUs that share an L3 cache; -1 if it has none
  int node = 0;                // its NUMA node
  int speed = 0;               // its capacity or highest frequency; 0 if the system does not tell
  bool is_efficiency = false;  // an E-core of a hybrid CPU
};

// Asks hwloc for all of the machine's CPUs. Empty if that fails, or in a build without hwloc.
// One thread at a time may call it.
std::vector<Cpu> read_topology();

// The CPUs in the calling thread's affinity mask. Those that the topology lacks count as cores.
std::vector<Cpu> allowed_cpus();

// Restricts the calling thread to these CPUs, if the system allows it.
void bind_this_thread(std::span<const int> cpus);

}  // namespace puna
