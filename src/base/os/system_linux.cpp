#include <pthread.h>
#include <pwd.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/os/system.h"

namespace puna {

std::string environment_value(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::string account_home() {
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "";
}

std::string driver_version(const std::string& driver) {
  std::string version;
  std::ifstream("/sys/module/" + driver + "/version") >> version;
  return version;
}

bool has_arm_dot_product() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

int64_t process_id() { return getpid(); }

void call_after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

// Not every file system counts its blocks, so each major fault adds the usual read-ahead, 128 KiB.
uint64_t bytes_read_from_disk() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return uint64_t(usage.ru_inblock) * 512 + (uint64_t(usage.ru_majflt) << 17);
}

int64_t thread_cpu_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::tm local_time(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return local;
}

const char* find_bytes(std::string_view text, std::string_view part) {
  return static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
}

}  // namespace puna
