#pragma once

// One file's bytes on disk: the lock on them, their download in progress, and their check.

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "base/files.h"
#include "weights/hub/listing.h"

namespace puna::hub {

// Whether `path` has the size and the checksum of `file`.
bool has_contents(const Path& path, const RemoteFile& file);

class Descriptor {
 public:
  Descriptor(const Path& path, int flags);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// flock(2), as in huggingface_hub, so it ends with its process.
class FileLock {
 public:
  // `before_waiting` is called if another process holds it.
  FileLock(const Path& path, const std::function<void()>& before_waiting,
           const std::function<void()>& pulse = {});

 private:
  std::optional<Descriptor> file_;
};

// A download that outlives its process, to be resumed.
class PartialFile {
 public:
  explicit PartialFile(const Path& path);

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  void clear();
  void finish_as(const Path& blob);

 private:
  [[noreturn]] void fail_to_write() const;

  Path path_;
  Descriptor file_;
  uint64_t size_;
};

}  // namespace puna::hub
