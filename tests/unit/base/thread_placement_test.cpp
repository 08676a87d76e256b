#include "base/os/thread_placement.h"

#include <fmt/ranges.h>

#include "support/testing.h"

namespace puna {
namespace {

std::vector<Cpu> topology_with(const char* variable, const std::string& value) {
  setenv(variable, value.c_str(), 1);
  std::vector<Cpu> cpus = read_topology();
  unsetenv(variable);
  return cpus;
}

std::vector<Cpu> synthetic(const std::string& levels) {
  return topology_with("HWLOC_SYNTHETIC", levels);
}

struct CoreKind {
  int cores;
  int smt;
  int cores_per_l2;
  std::string info;
  std::string value;
};

// A machine with one NUMA node and up to 32 CPUs, through hwloc's XML format.
std::vector<Cpu> hybrid(const std::vector<CoreKind>& kinds) {
  const auto mask = [](int first, int count) {
    return fmt::format("0x{:08x}", ((uint64_t{1} << count) - 1) << first);
  };
  const auto object = [&](const std::string& type, int first, int count, const std::string& inner) {
    return fmt::format(R"(<object type={0} os_index="{1}" cpuset="{2}" complete_cpuset="{2}" )"
                       R"(nodeset="0x1" complete_nodeset="0x1">{3}</object>)",
                       type, first, mask(first, count), inner);
  };
  std::string caches;
  std::string infos;
  int next = 0;
  for (const CoreKind& kind : kinds) {
    infos += fmt::format(R"(<cpukind cpuset="{}"><info name="{}" value="{}"/></cpukind>)",
                         mask(next, kind.cores * kind.smt), kind.info, kind.value);
    for (int i = 0; i < kind.cores / kind.cores_per_l2; ++i) {
      const int first = next;
      std::string cores;
      for (int j = 0; j < kind.cores_per_l2; ++j) {
        std::string threads;
        for (int k = 0; k < kind.smt; ++k) threads += object(R"("PU")", next++, 1, "");
        cores += object(R"("Core")", next - kind.smt, kind.smt, threads);
      }
      caches += object(R"("L2Cache" depth="2" cache_type="0")", first, next - first, cores);
    }
  }
  const std::string machine =
      object(R"("Machine")", 0, next, object(R"("NUMANode")", 0, next, "") + caches);
  const TemporaryFolder folder;
  return topology_with(
      "HWLOC_XMLFILE",
      folder.write("machine.xml", R"(<topology version="2.0">)" + machine + infos + "</topology>"));
}

// Each group as THREADS@NODE:FIRST-LAST, with the ids of its first and last CPU.
std::string placement(int threads, const std::vector<Cpu>& cpus) {
  std::vector<std::string> parts;
  for (const ThreadGroup& group : place_threads(threads, cpus)) {
    parts.push_back(group.cpus.empty() ? fmt::format("{} unbound", group.threads)
                                       : fmt::format("{}@{}:{}-{}", group.threads, group.node,
                                                     group.cpus.front(), group.cpus.back()));
  }
  return fmt::to_string(fmt::join(parts, " "));
}

std::vector<Cpu> masked(std::vector<Cpu> cpus, int first, int end) {
  std::erase_if(cpus, [&](const Cpu& cpu) { return cpu.id < first || cpu.id >= end; });
  return cpus;
}

constexpr const char* kFrequency = "FrequencyMaxMHz";
constexpr const char* kCapacity = "LinuxCapacity";

TEST(DefaultThreads, AreThePhysicalCoresUnlessThoseAreFew) {
  const std::vector<Cpu> cpus = synthetic("pack:1 l3:1 core:8 pu:2");
  EXPECT_EQ(default_threads(cpus), 8);
  EXPECT_EQ(default_threads(masked(cpus, 3, 9)), 4);
  EXPECT_EQ(default_threads(masked(cpus, 0, 4)), 4);
  EXPECT_EQ(default_threads(masked(cpus, 5, 6)), 1);
  EXPECT_EQ(default_threads(synthetic("pack:2 [numa] l3:4 core:8 pu:2")), 64);
  // Linux numbers siblings far apart.
  EXPECT_EQ(default_threads(masked(synthetic("core:4 pu:2(indexes=0,4,1,5,2,6,3,7)"), 0, 6)), 4);
}

TEST(DefaultThreads, LeaveOutECoresUnlessThoseAreTheMajority) {
  const CoreKind p_cores{8, 2, 1, kFrequency, "5000"};
  const std::vector<Cpu> cpus = hybrid({p_cores, {8, 1, 4, kFrequency, "3900"}});
  EXPECT_EQ(default_threads(cpus), 8);
  EXPECT_EQ(placement(8, cpus), "8 unbound");
  EXPECT_EQ(default_threads(masked(cpus, 16, 24)), 8);
  EXPECT_EQ(default_threads(hybrid({p_cores, {16, 1, 4, kFrequency, "3900"}})), 24);
  EXPECT_EQ(default_threads(
                hybrid({{6, 1, 1, "CoreType", "IntelCore"}, {4, 1, 1, "CoreType", "IntelAtom"}})),
            6);
  // Two more, of the low-power kind.
  EXPECT_EQ(default_threads(hybrid({{2, 2, 1, kFrequency, "4800"},
                                    {8, 1, 4, kFrequency, "3800"},
                                    {2, 1, 2, kFrequency, "2100"}})),
            10);
}

TEST(DefaultThreads, LeaveOutLittleCoresButNotThoseThatBoostLess) {
  EXPECT_EQ(default_threads(hybrid({{4, 1, 1, kCapacity, "325"},
                                    {3, 1, 1, kCapacity, "828"},
                                    {1, 1, 1, kCapacity, "1024"}})),
            4);
  EXPECT_EQ(default_threads(hybrid({{2, 2, 1, kFrequency, "5800"}, {6, 2, 1, kFrequency, "4400"}})),
            8);
}

TEST(PlaceThreads, SpreadsALargePoolOverTheCachesInTheOrderOfTheirNodes) {
  const std::vector<Cpu> cpus = synthetic("pack:2 [numa] l3:2 core:4 pu:2");
  EXPECT_EQ(placement(16, cpus), "4@0:0-7 4@0:8-15 4@1:16-23 4@1:24-31");
  EXPECT_EQ(placement(15, cpus), "4@0:0-7 4@0:8-15 4@1:16-23 3@1:24-31");
  EXPECT_EQ(placement(8, cpus), "2@0:0-7 2@0:8-15 2@1:16-23 2@1:24-31");
  EXPECT_EQ(placement(100, cpus), "25@0:0-7 25@0:8-15 25@1:16-23 25@1:24-31");
  // A mask, such as that of an MPI rank which is bound to a socket.
  EXPECT_EQ(placement(8, masked(cpus, 16, 32)), "4@1:16-23 4@1:24-31");
  EXPECT_EQ(placement(6, masked(cpus, 12, 24)), "2@0:12-15 4@1:16-23");
}

TEST(PlaceThreads, BindsNothingWhereTwoPoolsCouldCrowdTheSameCores) {
  // As with -t 7, or a cgroup's quota of 7 CPUs.
  EXPECT_EQ(placement(7, synthetic("pack:2 [numa] l3:2 core:4 pu:2")), "7 unbound");
  EXPECT_EQ(placement(6, synthetic("pack:1 l3:4 core:3 pu:2")), "6 unbound");
  EXPECT_EQ(placement(6, synthetic("pack:2 [numa] l3:2 core:3 pu:1")), "3@0:0-5 3@1:6-11");
  EXPECT_EQ(placement(8, synthetic("pack:1 l3:1 core:8 pu:2")), "8 unbound");
  EXPECT_EQ(placement(4, synthetic("pack:4 l3:1 core:1 pu:1")), "4 unbound");
}

TEST(Topology, LoadsNoPluginAndLeavesTheEnvironmentAlone) {
  // A plug-in is unloaded with the topology, so the test reads what hwloc says of them.
  setenv("HWLOC_PLUGINS_VERBOSE", "1", 1);
  testing::internal::CaptureStderr();
  const std::vector<Cpu> cpus = read_topology();
  const std::string said = testing::internal::GetCapturedStderr();
  unsetenv("HWLOC_PLUGINS_VERBOSE");
  EXPECT_GE(cpus.size(), allowed_cpus().size());
  EXPECT_THAT(said, testing::Not(HasSubstr("hwloc_")));
  EXPECT_EQ(getenv("HWLOC_PLUGINS_PATH"), nullptr);
}

}  // namespace
}  // namespace puna
