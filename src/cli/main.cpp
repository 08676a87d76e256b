#include <exception>
#include <new>

#include "base/os/program/process.h"
#include "cli/options/arguments.h"
#include "cli/ranks.h"
#include "cli/terminal/terminal.h"

int main(int argc, char** argv) {
  using namespace puna::cli;
  puna::open_standard_descriptors();
  puna::discard_outputs_on_signals();
  puna::survive_file_size_limit();
  Ranks ranks;  // so that an error is reported before the other ranks are let go
  try {
    if (ranks.join()) {
      ranks.run(argc, argv);
      return 0;
    }
    const Arguments args = parse_arguments(argc, argv);
    if (!args.split.empty())
      throw UsageError("--split needs several ranks; start Puna with mpirun");
    if (args.command != nullptr) args.command(args);
    return 0;
  } catch (const UsageError& error) {
    report_error(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report_error("out of memory; set a lower --memory, or use a smaller model");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return 1;
}
