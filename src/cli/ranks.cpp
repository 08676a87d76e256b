#include "cli/ranks.h"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "base/os/program/process.h"
#include "base/os/thread_placement.h"
#include "cli/commands/commands.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"
#include "runtime/context/fingerprint.h"
#include "runtime/ranks/leader.h"

namespace puna::cli {
namespace {

// The number of ranks, from Open MPI's variable or MPICH's.
int started_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* size = std::getenv(name)) return std::atoi(size);
  }
  return 1;
}

// Unasked, Open MPI binds each of two ranks to one core, and each of more to one socket. This
// undoes that. It returns whether the rank still has fewer CPUs than what started it.
bool undo_default_binding() {
  if (!has_fewer_cpus_than_parent()) return false;
  for (const char* choice : {"OMPI_MCA_hwloc_base_", "OMPI_MCA_rmaps_base_mapping_policy",
                             "OMPI_MCA_rmaps_base_cpus_per", "OMPI_MCA_orte_rankfile"}) {
    if (has_variable_starting_with(choice)) return true;
  }
  return std::getenv("OMPI_MCA_orte_bound_at_launch") == nullptr || !take_cpus_of_parent();
}

// The others may be waiting for this rank, so it leaves at once, and mpirun then ends them all.
[[noreturn]] void end_job(const std::string& reason) {
  report_error(reason);
  std::_Exit(1);
}

void report_loss(int rank, int seconds) {
  end_job(fmt::format("rank {} has given no sign of life for {} s", rank, seconds));
}

std::unique_ptr<ranks::Link> open_link() {
  const Path folder = executable_path().parent_path();
  for (const Path& path : {folder / "libpuna-mpi.so", folder / "../lib/puna/libpuna-mpi.so"}) {
    if (!exists(path)) continue;
    // Open MPI's own plug-ins look for its symbols among the global ones.
    void* entry = with_context("cannot load MPI on " + host_name(),
                               [&] { return load_plugin_function(path, "puna_open_mpi_link"); });
    std::unique_ptr<ranks::Link> link(
        reinterpret_cast<decltype(&puna_open_mpi_link)>(entry)(report_loss));
    if (!link) fail("the MPI on {} cannot be used by more than one thread", host_name());
    if (link->size() != started_ranks()) {
      fail("Puna on {} was built with another MPI than that of this mpirun", host_name());
    }
    return link;
  }
  fail("mpirun has started {} ranks, but Puna on {} was built without MPI; see docs/user/ranks.md",
       started_ranks(), host_name());
}

void check(const Arguments& args, const char* command, int size) {
  const std::array commands = {run, serve, batch, bench, logits};
  if (std::ranges::count(commands, args.command) == 0) {
    throw UsageError(fmt::format(
        "`puna {}` does not run on several ranks; run, serve, batch, bench and logits do",
        command));
  }
  if (args.names.size() > 1) throw UsageError("several ranks serve only one model");
  if (!args.split.empty() &&
      (std::ssize(args.split) != size || std::ranges::max(args.split) == 0)) {
    throw UsageError(
        fmt::format("--split takes a number for each of the {} ranks, not all of them 0", size));
  }
}

std::vector<std::string> joint_options(const Arguments& args) {
  std::vector<std::string> given;
  const auto add = [&](const char* name, const std::vector<int>& values) {
    if (std::ranges::count(values, 0) == std::ssize(values)) return;
    given.push_back(fmt::format("{} {}", name, fmt::join(values, ",")));
  };
  add("-c", {args.context_size});
  add("-b", args.command == bench ? args.batch_sizes : std::vector{args.batch_size});
  add("--split", args.split);
  return given;
}

ranks::RankModel describe(const OpenModel& model, const Arguments& args) {
  ContextOptions options = context_options(args);
  options.cluster = nullptr;
  // With several thread counts, a rank follows rank 0 from test to test.
  if (args.command == bench && args.thread_counts.size() == 1) {
    options.threads = args.thread_counts[0];
  }
  ThreadPool threads(std::min(options.threads > 0 ? options.threads : default_threads(), 8));
  return {model.recorded, model.checkpoint.path, digest_of_files(model.checkpoint, threads),
          options, joint_options(args)};
}

// Opens the model on another rank, as the command does on rank 0.
ranks::RankModel open_for_command(Arguments args) {
  if (!args.names.empty()) args.model = args.names[0];
  std::optional<Purpose> purpose;
  if (args.command == run || args.command == logits) purpose = Purpose::generation;
  const auto open = std::make_shared<const OpenModel>(open_model(args, purpose));
  ranks::RankModel model = describe(*open, args);
  model.keeps_open = open;
  return model;
}

}  // namespace

bool Ranks::join() {
  if (started_ranks() < 2) return false;
  is_bound_ = undo_default_binding();
  link_ = open_link();
  return true;
}

void Ranks::run(int argc, const char* const* argv) {
  const ranks::Machine machine{PUNA_VERSION, host_name(), is_bound_};
  if (link_->rank() > 0) {
    // A rank parses its arguments only after rank 0 has, so that a mistake is reported once.
    try {
      return ranks::Member(*link_, machine).follow([&] {
        return open_for_command(parse_arguments(argc, argv));
      });
    } catch (const std::exception& error) {
      end_job(fmt::format("rank {} on {}: {}", link_->rank(), machine.host, error.what()));
    }
  }
  Arguments args = parse_arguments(argc, argv);
  if (args.command == nullptr) return;
  check(args, argv[1], link_->size());
  ranks::Leader leader(*link_, machine, args.split, log_line);
  args.ranks = &leader;
  args.command(args);
}

void open_on_ranks(const OpenModel& model, const Arguments& args) {
  args.ranks->open([&] { return describe(model, args); });
}

bool input_is_terminal() {
  return started_ranks() < 2 ? is_terminal(stdin) : parent_input_is_terminal();
}

}  // namespace puna::cli
