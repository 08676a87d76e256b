#include "backends/check/self_test.h"
#include "base/error.h"
#include "base/os/thread_placement.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {
namespace {

struct Tally {
  int passed = 0;
  int failed = 0;

  void show(std::string_view device, const std::vector<KernelCheck>& checks) {
    for (const KernelCheck& check : checks) {
      print(fmt::format("{:9} {:28}{}{}{}\n", device, check.name, check.passed ? "ok" : "DIFFERS",
                        check.detail.empty() ? "" : ": ", check.detail));
      ++(check.passed ? passed : failed);
    }
  }

  void require_all(const char* remedy) const {
    if (failed == 0) return;
    fail("{} of {} kernels differ from the reference; {}, and report this", failed, passed + failed,
         remedy);
  }
};

void check_cpu(ThreadPool& pool) {
  cpu_device().description();  // a PUNA_ISA that other commands would refuse is a fault too
  Tally tally;
  const std::vector<std::unique_ptr<Device>> variants = cpu_variants();
  for (const auto& cpu : std::span(variants).subspan(1))  // the first is the reference itself
    tally.show(cpu->description(), check_kernels(*cpu, pool, 1));
  tally.require_all("set PUNA_ISA to a path that passed");
  print(tally.passed > 0
            ? fmt::format("All {} checks equal the reference bit for bit.\n", tally.passed)
            : "This CPU has no vector kernels to check: Puna runs the reference itself.\n");
}

void check_gpu(const Device& gpu, ThreadPool& pool) {
  Tally tally;
  tally.show(gpu.name(), check_kernels(gpu, pool, 1));
  tally.require_all("use --device cpu");
  print(
      fmt::format("All {} checks on {} are near the reference, with the same bits in any batch.\n",
                  tally.passed, gpu.description()));
}

}  // namespace

void selftest(const Arguments& args) {
  const std::vector<const Device*> gpus = chosen_gpus(args.devices);
  ThreadPool pool(args.threads > 0 ? args.threads : default_threads());
  if (!args.devices.needs_gpu()) check_cpu(pool);
  for (const Device* gpu : gpus) check_gpu(*gpu, pool);
}

}  // namespace puna::cli
