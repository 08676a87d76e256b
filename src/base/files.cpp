#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>
#include <utility>

#include "base/error.h"

namespace puna {

using namespace std::string_view_literals;

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

std::string read_text(std::FILE* stream, std::string_view name, size_t max_bytes) {
  std::string text;
  std::string chunk(size_t{1} << 16, '\0');
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream)) {
    if (text.size() + count > max_bytes) fail("{} is over the limit of {} bytes", name, max_bytes);
    text.append(chunk, 0, count);
  }
  if (std::ferror(stream) != 0) fail("cannot read {}: {}", name, system_reason());

  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) {
    fail("{} is saved as UTF-32; save it as UTF-8", name);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16; save it as UTF-8", name);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::string read_text(const Path& path, size_t max_bytes) {
  const OpenFile stream(std::fopen(path.c_str(), "rbe"));
  if (!stream) fail("cannot open {}: {}", path.string(), system_reason());
  return read_text(stream.get(), path.string(), max_bytes);
}

AtomicFile::AtomicFile(const Path& path) : path_(path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (is_regular_file(status)) path_ = std::filesystem::canonical(path);  // through a link
  if (is_regular_file(status) || !exists(status)) {
    temporary_ = fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device()());
  }
  stream_ = temporary_.empty() ? std::fopen(path_.c_str(), "wbe")
                               : std::fopen(temporary_.c_str(), "wbxe");
  if (stream_ == nullptr) fail("cannot write {}: {}", path.string(), system_reason());
  if (is_regular_file(status)) permissions(temporary_, status.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
  // So that the disk works while the rest is made.
  constexpr uint64_t kStretch = uint64_t{16} << 20;
  if ((written_ += bytes.size()) % kStretch < bytes.size())
    sync_file_range(fileno(stream_), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::flush() {
  if (std::fflush(stream_) != 0 || (!temporary_.empty() && fsync(fileno(stream_)) != 0)) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
}

void AtomicFile::commit() {
  flush();
  const bool done = std::fclose(std::exchange(stream_, nullptr)) == 0 &&
                    (temporary_.empty() || std::rename(temporary_.c_str(), path_.c_str()) == 0);
  if (!done) fail("cannot write {}: {}", path_.string(), system_reason());
  temporary_.clear();
}

}  // namespace puna
