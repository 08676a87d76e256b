#include "base/os/topology.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>

#ifdef PUNA_HWLOC
#include <hwloc.h>
#endif

namespace puna {
namespace {

using AffinityMask = std::array<cpu_set_t, 8>;  // 1,024 CPUs each

#ifdef PUNA_HWLOC

// hwloc_topology_init loads every installed plug-in, and with them OpenCL, X11 and libxml2, unless
// the environment says otherwise. setenv could free what another thread is reading, so `environ`
// points for a moment to a longer copy, which is never freed.
hwloc_topology_t start_hwloc_without_plugins() {
  static auto& copies = *new std::vector<std::vector<char*>>;
  std::vector<char*>& copy = copies.emplace_back(1, const_cast<char*>("HWLOC_PLUGINS_PATH="));
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    copy.push_back(*entry);
  }
  copy.push_back(nullptr);
  hwloc_topology_t topology = nullptr;
  char** ours = copy.data();
  char** const original = std::atomic_ref(environ).exchange(ours);
  const int status = hwloc_topology_init(&topology);
  std::atomic_ref(environ).compare_exchange_strong(ours, original);
  return status == 0 ? topology : nullptr;
}

// What hwloc says under `name` of a CPU's kind, or nothing.
std::string kind_info(hwloc_topology_t topology, hwloc_obj_t cpu, std::string_view name) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0);
  if (kind < 0) return "";
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0);
  for (const hwloc_info_s& info : std::span(infos, count)) {
    if (info.name == name) return info.value;
  }
  return "";
}

// How many cores share the CPU's cache of this level. 0 if it has none.
int cores_sharing(hwloc_topology_t topology, hwloc_obj_t cpu, hwloc_obj_type_t level) {
  hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(topology, level, cpu);
  if (cache == nullptr) return 0;
  return hwloc_get_nbobjs_inside_cpuset_by_type(topology, cache->cpuset, HWLOC_OBJ_CORE);
}

std::vector<Cpu> cpus_of(hwloc_topology_t topology) {
  std::vector<hwloc_obj_t> objects(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU));
  bool some_have_own_l2 = false;
  for (size_t i = 0; i < objects.size(); ++i) {
    objects[i] = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, i);
    some_have_own_l2 |= cores_sharing(topology, objects[i], HWLOC_OBJ_L2CACHE) == 1;
  }
  std::vector<Cpu> cpus;
  for (hwloc_obj_t object : objects) {
    const auto first_cpu_of = [&](hwloc_obj_type_t type) {
      hwloc_obj_t whole = hwloc_get_ancestor_obj_by_type(topology, type, object);
      return hwloc_bitmap_first((whole != nullptr ? whole : object)->cpuset);
    };
    std::string speed = kind_info(topology, object, "LinuxCapacity");
    if (speed.empty()) speed = kind_info(topology, object, "FrequencyMaxMHz");
    // Some hypervisors give each core an L3 cache of its own, which the hardware does not have.
    const bool shares_l3 = cores_sharing(topology, object, HWLOC_OBJ_L3CACHE) > 1;
    // hwloc 2.9 learns a core's type only by running on it. E-cores also show by their shared L2.
    const bool is_efficiency =
        kind_info(topology, object, "CoreType") == "IntelAtom" ||
        (some_have_own_l2 && cores_sharing(topology, object, HWLOC_OBJ_L2CACHE) > 1);
    cpus.push_back({.id = int(object->os_index),
                    .core = first_cpu_of(HWLOC_OBJ_CORE),
                    .cache = shares_l3 ? first_cpu_of(HWLOC_OBJ_L3CACHE) : -1,
                    .node = std::max(0, hwloc_bitmap_first(object->nodeset)),
                    .speed = int(std::strtol(speed.c_str(), nullptr, 10)),
                    .is_efficiency = is_efficiency});
  }
  return cpus;
}

#endif

}  // namespace

std::vector<Cpu> read_topology() {
#ifdef PUNA_HWLOC
  // Where a sandbox hides this folder, hwloc would complain on the program's standard error.
  if (access("/sys/devices/system/cpu", R_OK) != 0) return {};
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology(
      start_hwloc_without_plugins(), hwloc_topology_destroy);
  if (topology == nullptr) return {};
  hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                               HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology.get()) == 0) return cpus_of(topology.get());
#endif
  return {};
}

std::vector<Cpu> allowed_cpus() {
  static const std::vector<Cpu> machine = read_topology();
  AffinityMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  std::vector<Cpu> cpus;
  for (int id = 0; id < int(8 * sizeof mask); ++id) {
    if (!CPU_ISSET_S(id, sizeof mask, mask.data())) continue;
    const auto known = std::ranges::find(machine, id, &Cpu::id);
    cpus.push_back(known != machine.end() ? *known : Cpu{.id = id, .core = id});
  }
  if (cpus.empty()) cpus.emplace_back();
  return cpus;
}

void bind_this_thread(std::span<const int> cpus) {
  AffinityMask mask{};
  for (const int id : cpus) CPU_SET_S(id, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace puna
