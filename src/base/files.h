#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace puna {

using Path = std::filesystem::path;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

// Closes a file descriptor, unless it is negative.
struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number;
};

inline constexpr size_t kMaxTextBytes = size_t{256} << 20;

// The one loader for text. It drops a UTF-8 byte-order mark, refuses UTF-16 and UTF-32 by name, and
// keeps every other byte, line ends too.
std::string read_text(const Path& path, size_t max_bytes = kMaxTextBytes);
std::string read_text(std::FILE* stream, std::string_view name, size_t max_bytes = kMaxTextBytes);

// A file that appears under its name whole, at `commit`, or not at all. A device or a pipe is
// written in place.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  // Brings all that is written to the disk, so that `commit` takes no time.
  void flush();
  void commit();

 private:
  Path path_;
  Path temporary_;  // empty when writing in place, and after `commit`
  std::FILE* stream_ = nullptr;
  uint64_t written_ = 0;
};

}  // namespace puna
