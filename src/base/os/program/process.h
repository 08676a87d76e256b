#pragma once

#include <string>
#include <string_view>

#include "base/os/file.h"

// Calls that concern the whole process. Only the program makes them, never the library.
namespace puna {

std::string host_name();
Path executable_path();
bool has_variable_starting_with(std::string_view prefix);

// Loads a plug-in for good, with its symbols global, and returns one of its functions.
void* load_plugin_function(const Path& plugin, const char* function);

// Opens each standard descriptor that is closed, so that no file takes its number. Input then reads
// as empty, the log is dropped, and writing a result fails.
void open_standard_descriptors();
// Has SIGTERM, SIGHUP and SIGINT remove unfinished output files before they end the process.
void discard_outputs_on_signals();

// These two make a write fail, where the system would end the process.
void survive_broken_pipes();
void survive_file_size_limit();
// For the calling thread.
void block_signals();

// Raises the limit on open files to `wanted`, or as far as is allowed. Returns the limit.
uint64_t raise_open_file_limit(uint64_t wanted);
// Has the allocator give each block of a megabyte or more back to the system when it is freed.
void release_large_blocks_when_freed();

// CPU affinity, against that of the process that started this one.
bool has_fewer_cpus_than_parent();
bool take_cpus_of_parent();

}  // namespace puna
