#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/os/program/process.h"

namespace puna {
namespace {

using Affinity = std::array<cpu_set_t, 8>;  // 1,024 CPUs each

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Path executable_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool has_variable_starting_with(std::string_view prefix) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(prefix)) return true;
  }
  return false;
}

void* load_plugin_function(const Path& plugin, const char* function) {
  void* library = dlopen(plugin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = library == nullptr ? nullptr : dlsym(library, function);
  if (address == nullptr) fail("{}", dlerror());
  return address;
}

// Each open takes the lowest free number, which is the closed one.
void open_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0)
      open("/dev/null", number == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void discard_outputs_on_signals() {
  const auto end_process = [](int number) {
    AtomicFile::discard_all();
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGTERM, SIGHUP, SIGINT}) {
    // A signal that is ignored, as under nohup, stays so.
    if (std::signal(number, end_process) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void survive_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

uint64_t raise_open_file_limit(uint64_t wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, wanted));
  setrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

// By default, glibc raises this threshold with each large block that is freed.
void release_large_blocks_when_freed() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
#endif
}

bool has_fewer_cpus_than_parent() {
  Affinity own{};
  Affinity parents{};
  return sched_getaffinity(0, sizeof own, own.data()) == 0 &&
         sched_getaffinity(getppid(), sizeof parents, parents.data()) == 0 &&
         CPU_COUNT_S(sizeof own, own.data()) < CPU_COUNT_S(sizeof parents, parents.data());
}

bool take_cpus_of_parent() {
  Affinity parents{};
  return sched_getaffinity(getppid(), sizeof parents, parents.data()) == 0 &&
         sched_setaffinity(0, sizeof parents, parents.data()) == 0;
}

}  // namespace puna
