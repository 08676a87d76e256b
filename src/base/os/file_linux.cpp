#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <string>

#include "base/os/file.h"

namespace puna {
namespace {

constexpr int64_t kBillion = 1'000'000'000;

// The copy is never a standard descriptor, where it would get the log of a host that closed one.
int copy_descriptor(int number) { return fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); }

OpenFile stream_of(int number, const char* mode) {
  OpenFile stream(number < 0 ? nullptr : fdopen(number, mode));
  if (number >= 0 && !stream) close(number);
  return stream;
}

OpenFile open_stream(const Path& path, int flags, const char* mode, mode_t permissions = 0666) {
  const int number = open(path.c_str(), flags | O_CLOEXEC, permissions);
  if (number < 0 || number > STDERR_FILENO) return stream_of(number, mode);
  const int copy = copy_descriptor(number);
  close(number);
  return stream_of(copy, mode);
}

}  // namespace

OpenFile open_file(const Path& path, OpenMode mode) {
  constexpr int kOverwrite = O_WRONLY | O_CREAT | O_TRUNC;
  switch (mode) {
    case OpenMode::read: return open_stream(path, O_RDONLY, "r");
    case OpenMode::read_now: return open_stream(path, O_RDONLY | O_NONBLOCK, "r");
    case OpenMode::overwrite: return open_stream(path, kOverwrite, "w");
    case OpenMode::append: return open_stream(path, O_WRONLY | O_CREAT | O_APPEND, "a");
    case OpenMode::create_new: return open_stream(path, kOverwrite | O_EXCL, "w");
    case OpenMode::update: return open_stream(path, O_RDWR | O_CREAT | O_NOFOLLOW, "r+");
    case OpenMode::read_private: return open_stream(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, "r");
    case OpenMode::overwrite_private:
      return open_stream(path, kOverwrite | O_NOFOLLOW | O_NONBLOCK, "w", 0600);
    case OpenMode::unnamed: return open_stream(path, O_WRONLY | O_TMPFILE, "w");
    case OpenMode::folder: return open_stream(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, "r");
  }
  return nullptr;
}

bool give_name(std::FILE* unnamed, const Path& path) {
  return linkat(AT_FDCWD, descriptor_path(unnamed).c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

std::optional<int> descriptor_named(const Path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  const Path descriptors = std::filesystem::canonical("/proc/self/fd", error);
  Path link = absolute(path, error);
  for (int i = 0; i < kMostLinks && !error; ++i) {
    const Path folder = canonical(link.parent_path(), error);
    if (!error && folder == descriptors) {
      const std::string name = link.filename();
      int number = -1;
      std::from_chars(name.data(), name.data() + name.size(), number);
      return number;
    }
    link = folder / read_symlink(link, error);
  }
  return std::nullopt;
}

OpenFile open_descriptor(int number) {
  if ((fcntl(number, F_GETFL) & O_ACCMODE) != O_RDONLY)
    return stream_of(copy_descriptor(number), "w");
  errno = EBADF;
  return nullptr;
}

Path descriptor_path(std::FILE* file) { return "/proc/self/fd/" + std::to_string(fileno(file)); }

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

bool is_open_as(std::FILE* file, const Path& path) {
  struct stat open {};
  struct stat named {};
  return fstat(fileno(file), &open) == 0 && stat(path.c_str(), &named) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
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
  return nanoseconds_of(status.st_mtim);
}

int64_t status_change_time(const Path& path) {
  struct stat file {};
  struct stat link {};
  stat(path.c_str(), &file);
  lstat(path.c_str(), &link);
  return std::max(nanoseconds_of(file.st_ctim), nanoseconds_of(link.st_ctim));
}

int64_t nanoseconds_of(const timespec& time) {
  return int64_t(uint64_t(time.tv_sec) * kBillion + time.tv_nsec);
}

void set_modified_time(const Path& path, int64_t nanoseconds) {
  const timespec time{time_t(nanoseconds / kBillion), long(nanoseconds % kBillion)};
  const std::array times = {time, time};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace puna
