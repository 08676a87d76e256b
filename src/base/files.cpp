#include "base/files.h"

#include <cerrno>
#include <random>

#include "base/error.h"

namespace puna {

using namespace std::string_view_literals;

void strip_byte_order_mark(std::string& text, std::string_view name) {
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) {
    fail("{} is saved as UTF-32; save it as UTF-8", name);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16; save it as UTF-8", name);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
}

std::string read_text(std::FILE* stream, std::string_view name, size_t max_bytes) {
  std::string text;
  std::string chunk(size_t{1} << 16, '\0');
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream)) {
    if (text.size() + count > max_bytes) fail("{} is over the limit of {} bytes", name, max_bytes);
    text.append(chunk, 0, count);
  }
  if (std::ferror(stream) != 0) fail("cannot read {}: {}", name, system_reason());
  strip_byte_order_mark(text, name);
  return text;
}

std::string read_text(const Path& path, size_t max_bytes) {
  return read_text(open_or_fail(path, OpenMode::read).get(), path.string(), max_bytes);
}

OpenFile open_or_fail(const Path& path, OpenMode mode) {
  OpenFile file = open_file(path, mode);
  if (!file) fail("cannot open {}: {}", path.string(), system_reason());
  return file;
}

void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

bool is_present(const Path& path) {
  std::error_code ignored;
  return exists(std::filesystem::symlink_status(path, ignored));
}

void discard_file(const Path& path) {
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
}

AtomicFile::AtomicFile(const Path& path) : path_(path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (is_regular_file(status)) path_ = std::filesystem::canonical(path);  // through a link
  if (is_regular_file(status) || !exists(status)) {
    temporary_ = fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device()());
  }
  stream_ = temporary_.empty() ? open_file(path_, OpenMode::overwrite)
                               : open_file(temporary_, OpenMode::create_new);
  if (stream_ == nullptr) fail("cannot write {}: {}", path.string(), system_reason());
  if (is_regular_file(status)) permissions(temporary_, status.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  stream_.reset();
  if (!temporary_.empty()) discard_file(temporary_);
}

void AtomicFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
  // The disk can write each 16 MiB while the caller makes the rest.
  constexpr uint64_t kWritebackBytes = uint64_t{16} << 20;
  if ((written_ += bytes.size()) % kWritebackBytes < bytes.size()) start_writeback(stream_.get());
}

void AtomicFile::flush() {
  if (std::fflush(stream_.get()) != 0 || (!temporary_.empty() && !sync_to_disk(stream_.get()))) {
    fail("cannot write {}: {}", path_.string(), system_reason());
  }
}

void AtomicFile::commit() {
  flush();
  std::error_code error;
  if (std::fclose(stream_.release()) != 0) error.assign(errno, std::generic_category());
  if (!error && !temporary_.empty()) std::filesystem::rename(temporary_, path_, error);
  if (error) fail("cannot write {}: {}", path_.string(), error.message());
  temporary_.clear();
}

}  // namespace puna
