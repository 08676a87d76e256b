#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/os/file.h"

namespace puna {
namespace {

constexpr int64_t kBillion = 1'000'000'000;

OpenFile open_stream(const Path& path, int flags, const char* mode, mode_t permissions = 0666) {
  const int number = open(path.c_str(), flags | O_CLOEXEC, permissions);
  return OpenFile(number < 0 ? nullptr : fdopen(number, mode));
}

}  // namespace

OpenFile open_file(const Path& path, OpenMode mode) {
  constexpr int kOverwrite = O_WRONLY | O_CREAT | O_TRUNC;
  switch (mode) {
    case OpenMode::read: return open_stream(path, O_RDONLY, "r");
    case OpenMode::overwrite: return open_stream(path, kOverwrite, "w");
    case OpenMode::append: return open_stream(path, O_WRONLY | O_CREAT | O_APPEND, "a");
    case OpenMode::create_new: return open_stream(path, kOverwrite | O_EXCL, "w");
    case OpenMode::update: return open_stream(path, O_RDWR | O_CREAT | O_NOFOLLOW, "r+");
    case OpenMode::read_private: return open_stream(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, "r");
    case OpenMode::overwrite_private:
      return open_stream(path, kOverwrite | O_NOFOLLOW | O_NONBLOCK, "w", 0600);
    case OpenMode::folder: return open_stream(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, "r");
  }
  return nullptr;
}

OpenFile open_standard_output() { return OpenFile(fdopen(dup(STDOUT_FILENO), "w")); }

std::optional<size_t> read_available(std::FILE* file, std::span<char> out) {
  const ssize_t count = read(fileno(file), out.data(), out.size());
  if (count >= 0) return count;
  return errno == EINTR ? read_available(file, out) : std::nullopt;
}

void start_writeback(std::FILE* file) {
  sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool sync_to_disk(std::FILE* file) { return fsync(fileno(file)) == 0; }

bool truncate_and_rewind(std::FILE* file) {
  std::rewind(file);
  return ftruncate(fileno(file), 0) == 0;
}

bool is_deleted(std::FILE* file) {
  struct stat status {};
  return fstat(fileno(file), &status) == 0 && status.st_nlink == 0;
}

// huggingface_hub uses flock too, so the two programs exclude each other.
bool try_lock(std::FILE* file) {
  return flock(fileno(file), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool create_private_folder(const Path& path) {
  return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

bool make_private(std::FILE* folder) {
  struct stat status {};
  return fstat(fileno(folder), &status) == 0 && status.st_uid == geteuid() &&
         fchmod(fileno(folder), 0700) == 0;
}

int64_t modified_time(const Path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return int64_t(uint64_t(status.st_mtim.tv_sec) * kBillion + status.st_mtim.tv_nsec);
}

void set_modified_time(const Path& path, int64_t nanoseconds) {
  const timespec time{time_t(nanoseconds / kBillion), long(nanoseconds % kBillion)};
  const std::array times = {time, time};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace puna
