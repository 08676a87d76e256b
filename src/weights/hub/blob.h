#pragma once

// A blob of the hub's cache: its lock, its partial download, and its checksum.

#include <cstdint>
#include <functional>
#include <string_view>

#include "weights/hub/listing.h"

namespace puna::hub {

// Whether `path` has the size and the checksum of `file`.
bool has_contents(const Path& path, const RemoteFile& file);

// A lock that huggingface_hub respects too. It ends with its process at the latest.
class FileLock {
 public:
  // `before_waiting` is called if another process holds it.
  FileLock(const Path& path, const std::function<void()>& before_waiting,
           const std::function<void()>& heartbeat = {});

 private:
  OpenFile file_;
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
  OpenFile file_;
  uint64_t size_;
};

}  // namespace puna::hub
