#include "base/os/thread_placement.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/numbers.h"
#include "base/os/resources.h"

namespace puna {
namespace {

// A core with less than this share of the best one's speed holds up a job more than it helps.
// Cores of one design report frequencies that differ by up to 30%.
constexpr double kSlowestUsefulCore = 0.55;
// So few cores leave the memory idle, so their SMT siblings help.
constexpr size_t kFewCores = 2;

std::vector<Cpu> one_cpu_per_core(std::span<const Cpu> cpus) {
  std::set<int> seen;
  std::vector<Cpu> cores;
  for (const Cpu& cpu : cpus) {
    if (seen.insert(cpu.core).second) cores.push_back(cpu);
  }
  return cores;
}

// The CPUs that get a thread by default.
std::vector<Cpu> preferred_cpus(std::span<const Cpu> cpus) {
  const int best = std::ranges::max(cpus, {}, &Cpu::speed).speed;
  std::vector<Cpu> fast(cpus.begin(), cpus.end());
  std::erase_if(
      fast, [&](const Cpu& cpu) { return cpu.speed > 0 && cpu.speed < kSlowestUsefulCore * best; });
  // Where E-cores are the majority, they have too much of the machine's power to leave idle.
  const std::vector<Cpu> fast_cores = one_cpu_per_core(fast);
  if (2 * std::ranges::count(fast_cores, true, &Cpu::is_efficiency) <= std::ssize(fast_cores)) {
    std::erase_if(fast, [](const Cpu& cpu) { return cpu.is_efficiency; });
  }
  const std::vector<Cpu> cores = one_cpu_per_core(fast);
  return cores.size() <= kFewCores ? fast : cores;
}

// A group for each NUMA node, or each L3 cache in it, with threads in proportion to its part of
// `used`. Empty if two such pools could crowd one group while cores of another stay idle.
std::vector<ThreadGroup> spread_threads(int threads, std::span<const Cpu> used,
                                        std::span<const Cpu> cpus, bool by_cache) {
  const auto domain_of = [&](const Cpu& cpu) {
    return std::pair(cpu.node, by_cache ? cpu.cache : 0);
  };
  std::map<std::pair<int, int>, int> sizes;
  for (const Cpu& cpu : used) ++sizes[domain_of(cpu)];
  const auto total = int(used.size());
  std::vector<ThreadGroup> groups;
  int counted = 0;
  int placed = 0;
  for (const auto& [domain, size] : sizes) {
    counted += size;
    ThreadGroup group{divide_up(threads * counted, total) - placed, domain.first};
    if (2 * threads <= total && 2 * group.threads != size) return {};
    placed += group.threads;
    for (const Cpu& cpu : cpus) {
      if (domain_of(cpu) == domain) group.cpus.push_back(cpu.id);
    }
    if (group.threads > 0) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace

int default_threads(std::span<const Cpu> cpus) { return int(preferred_cpus(cpus).size()); }

int default_threads() { return std::min(default_threads(allowed_cpus()), usable_cpus()); }

std::vector<ThreadGroup> place_threads(int threads, std::span<const Cpu> cpus) {
  std::vector<Cpu> used = preferred_cpus(cpus);
  if (threads > std::ssize(used)) used = one_cpu_per_core(cpus);
  if (threads > std::ssize(used)) used.assign(cpus.begin(), cpus.end());
  for (const bool by_cache : {true, false}) {
    std::vector<ThreadGroup> groups = spread_threads(threads, used, cpus, by_cache);
    if (groups.size() > 1) return groups;
  }
  return {{threads}};
}

}  // namespace puna
