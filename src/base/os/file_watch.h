#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/os/file.h"

// A mapping shows every later write to its file. So whoever computes from one checks afterwards
// that the file is unchanged, and only then uses the result.
namespace puna {

// Watches one mapped file for being overwritten or truncated. To rename, replace or delete the file
// is no change, since the mapping keeps its contents. Any thread may use it.
class FileWatch {
 public:
  // Until `forget_mapping`, a page of `mapped` that the file can no longer supply reads as zeros
  // and counts as a change, where SIGBUS would end the process.
  FileWatch(Path path, OpenFile file, std::span<uint8_t> mapped);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch() { forget_mapping(); }
  void forget_mapping();

  const Path& path() const { return path_; }
  // Costs one system call. Once true, it stays true.
  bool has_changed() const;

  struct GuardedRange;

 private:
  struct Stamp {
    int64_t size = 0;
    int64_t modified = 0;
    int64_t status_changed = 0;
    std::string attributes = {};  // what else moves `status_changed`: links, mode, owner and name
  };
  Stamp read_stamp() const;
  bool is_as_stamped() const;

  Path path_;
  OpenFile file_;
  mutable std::mutex mutex_;
  GuardedRange* range_ = nullptr;
  mutable Stamp stamp_;
  mutable bool has_changed_ = false;
};

// The mapped files that something is computed from.
class WatchedFiles {
 public:
  void add(std::shared_ptr<const FileWatch> file) { files_.push_back(std::move(file)); }
  void add(const WatchedFiles& others) {
    files_.insert(files_.end(), others.files_.begin(), others.files_.end());
  }

  std::vector<Path> paths() const;
  bool have_changed() const;
  // Throws an Error that names a file that has changed, if there is one.
  void check() const;

 private:
  std::vector<std::shared_ptr<const FileWatch>> files_;
};

}  // namespace puna
