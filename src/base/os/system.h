#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

// Facts about this process and machine, and the few functions of libc that standard C++ lacks.
namespace puna {

// Empty if the variable is unset.
std::string environment_value(const char* variable);
// The home folder of the user's account, whatever HOME says. Empty if there is none.
std::string account_home();
// The version of a kernel driver, such as "nvidia". Empty if it is not loaded.
std::string driver_version(const std::string& driver);
// Whether this is an Arm CPU with the dot product instructions.
bool has_arm_dot_product();

int64_t process_id();
// Has `handler` called in the child of each later fork().
void call_after_fork(void (*handler)());
// An estimate of what this process has read from the disk, rather than from the page cache.
uint64_t bytes_read_from_disk();
int64_t thread_cpu_nanoseconds();

std::tm local_time(std::time_t time);
// The first `part` in `text`, or null. Unlike string_view::find, it is linear on every input.
const char* find_bytes(std::string_view text, std::string_view part);

}  // namespace puna
