#pragma once

#include <string>
#include <string_view>

#include "base/os/file.h"

namespace puna {

inline constexpr size_t kMaxTextBytes = size_t{256} << 20;

// Drops a UTF-8 byte-order mark from the start of the file `name`, and refuses UTF-16 and UTF-32.
void strip_byte_order_mark(std::string& text, std::string_view name);

// Reads a whole text file. It strips the byte-order mark, and keeps all else, line ends too.
std::string read_text(const Path& path, size_t max_bytes = kMaxTextBytes);
std::string read_text(std::FILE* stream, std::string_view name, size_t max_bytes = kMaxTextBytes);

OpenFile open_or_fail(const Path& path, OpenMode mode);
// Replaces a file as AtomicFile does.
void write_file(const Path& path, std::string_view bytes);
// Whether anything has that name, even a broken link, which reading will then report.
bool is_present(const Path& path);
// Whether both exist, and are one file under whatever names.
bool is_same_file(const Path& one, const Path& other);
// Whether an output is a device, a pipe or a descriptor such as /dev/stdout, and no file to
// replace.
bool is_stream(const Path& output);
// Removes a file if it can.
void discard_file(const Path& path);

// A file that appears under its name whole, at `commit`, or not at all. A stream is written in
// place.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  ~AtomicFile();

  void write(std::string_view bytes);
  // Waits until all that was written is on the disk, so that `commit` takes no time.
  void flush();
  void commit();

  // For a signal handler: removes the temporary files that have a name, as they have from the start
  // on a file system such as NFS.
  static void discard_all();

 private:
  void open_temporary();

  Path path_;
  Path temporary_;           // empty when writing in place
  bool is_unnamed_ = false;  // it gets the name `temporary_` only at `commit`
  OpenFile stream_;
  uint64_t written_ = 0;
};

}  // namespace puna
