#include "base/error.h"
#include "base/resources.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "engine/self_test.h"

namespace puna::cli {

void selftest(const Arguments& args) {
  cpu::choose_isa();  // a PUNA_ISA that other commands would refuse is a fault too
  ThreadPool pool(args.threads > 0 ? args.threads : usable_cpus());
  int passed = 0;
  int failed = 0;
  for (const cpu::Isa& isa : cpu::available_isas()) {
    if (isa.kernels == nullptr) continue;
    for (const KernelCheck& check : check_kernels(*isa.kernels, pool, 1)) {
      print(fmt::format("{:8}{:28}{}\n", isa.name, check.name, check.passed ? "ok" : "DIFFERS"));
      ++(check.passed ? passed : failed);
    }
  }
  if (failed > 0) {
    fail(
        "{} of {} kernels differ from the reference; set PUNA_ISA to a path that passed, and "
        "report this",
        failed, passed + failed);
  }
  print(passed > 0 ? fmt::format("All {} checks equal the reference bit for bit.\n", passed)
                   : "This CPU has no vector kernels to check: Puna runs the reference itself.\n");
}

}  // namespace puna::cli
