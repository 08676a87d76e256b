#pragma once

#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

// What standard C++ cannot do with a file. A function that fails leaves the cause in errno.
namespace puna {

using Path = std::filesystem::path;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

enum class OpenMode {
  read,
  read_now,  // does not wait for the writer of a pipe
  overwrite,
  append,
  create_new,  // fails if the file exists
  // The modes below refuse a symbolic link.
  update,             // creates the file if need be, and keeps its contents
  read_private,       // as `read_now`
  overwrite_private,  // a new file can be read by its owner alone
  unnamed,            // a new file in this folder, which is gone unless it gets `give_name`
  folder,             // for `try_lock` and `make_private`
};

// Null on failure. The stream is binary, and child processes do not inherit it.
OpenFile open_file(const Path& path, OpenMode mode);
bool give_name(std::FILE* unnamed, const Path& path);

// The number of the descriptor that a path such as /dev/stdout or /dev/fd/3 stands for.
std::optional<int> descriptor_named(const Path& path);
// A stream that writes where the descriptor does, at its position. Closing it leaves that one open.
OpenFile open_descriptor(int number);
// A link to the file that a stream has open, whatever has become of its name.
Path descriptor_path(std::FILE* file);

// Waits for the first byte only, unlike fread. Returns 0 at the end, and nothing on failure.
std::optional<size_t> read_available(std::FILE* file, std::span<char> out);
// Starts writing to the disk what the system holds of the file, and does not wait.
void start_writeback(std::FILE* file);
// Waits until what has been flushed is on the disk.
bool sync_to_disk(std::FILE* file);
bool truncate_and_rewind(std::FILE* file);
bool is_deleted(std::FILE* file);
// Whether `path` leads to the file, pipe or device that the stream has open.
bool is_open_as(std::FILE* file, const Path& path);

// Takes an exclusive lock, which ends with the stream or its process. Returns false only if another
// holds it, so a file system without locks does not stop the caller.
bool try_lock(std::FILE* file);

// Makes a folder that only its owner can open. It is no failure if one exists.
bool create_private_folder(const Path& path);
// Shuts other users out of a folder. Returns false if it belongs to one of them.
bool make_private(std::FILE* folder);

// In nanoseconds since 1970; 0 on failure.
int64_t modified_time(const Path& path);
// When the file, or the link that names it, was last written, renamed or given other attributes.
int64_t status_change_time(const Path& path);
int64_t nanoseconds_of(const timespec& time);
void set_modified_time(const Path& path, int64_t nanoseconds);

}  // namespace puna
