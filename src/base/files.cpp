#include "base/files.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <random>

#include "base/error.h"

namespace puna {

using namespace std::string_view_literals;

namespace {

// The names of unfinished AtomicFiles, with room for every shard of a model.
std::array<std::atomic<const char*>, 512> temporary_names;

void replace_temporary_name(const char* old, const char* name) {
  for (std::atomic<const char*>& slot : temporary_names) {
    if (const char* expected = old; slot.compare_exchange_strong(expected, name)) return;
  }
}

}  // namespace

void strip_byte_order_mark(std::string& text, std::string_view name) {
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) {
    fail("{} is saved as UTF-32; save it as UTF-8", name);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16; save it as UTF-8", name);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
}

static std::string read_stream(std::FILE* stream, std::string_view name, size_t max_bytes,
                               size_t expected_bytes) {
  std::string text;
  text.reserve(expected_bytes <= max_bytes ? expected_bytes : 0);
  std::string chunk(size_t{1} << 16, '\0');
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream)) {
    if (text.size() + count > max_bytes) fail("{} is over the limit of {} bytes", name, max_bytes);
    text.append(chunk, 0, count);
  }
  if (std::ferror(stream) != 0) fail("cannot read {}: {}", name, system_reason());
  strip_byte_order_mark(text, name);
  return text;
}

std::string read_text(std::FILE* stream, std::string_view name, size_t max_bytes) {
  return read_stream(stream, name, max_bytes, 0);
}

std::string read_text(const Path& path, size_t max_bytes) {
  std::error_code is_no_plain_file;
  const size_t size = file_size(path, is_no_plain_file);
  return read_stream(open_or_fail(path, OpenMode::read).get(), path.string(), max_bytes,
                     is_no_plain_file ? 0 : size);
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

bool is_same_file(const Path& one, const Path& other) {
  std::error_code absent;
  return equivalent(one, other, absent);
}

bool is_stream(const Path& output) {
  std::error_code absent;
  return descriptor_named(output) || is_other(output, absent);
}

void discard_file(const Path& path) {
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
}

AtomicFile::AtomicFile(const Path& path) : path_(path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (const std::optional<int> descriptor = descriptor_named(path)) {
    stream_ = open_descriptor(*descriptor);
  } else if (exists(status) && !is_regular_file(status)) {
    stream_ = open_file(path, OpenMode::overwrite);
  } else {
    if (exists(status)) path_ = std::filesystem::canonical(path);  // through a link
    open_temporary();
    if (stream_ && exists(status))
      permissions(descriptor_path(stream_.get()), status.permissions(), ignored);
  }
  if (stream_ == nullptr) fail("cannot write {}: {}", path.string(), system_reason());
}

// A file with no name leaves nothing behind, however the process ends.
void AtomicFile::open_temporary() {
  temporary_ = fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device()());
  // A name that is too long should fail now, and not after all the work.
  std::error_code error;
  if (symlink_status(temporary_, error).type() == std::filesystem::file_type::not_found)
    stream_ = open_file(absolute(temporary_).parent_path(), OpenMode::unnamed);
  is_unnamed_ = stream_ && is_present(descriptor_path(stream_.get()));
  if (!is_unnamed_) stream_ = open_file(temporary_, OpenMode::create_new);
  if (stream_) replace_temporary_name(nullptr, temporary_.c_str());
}

AtomicFile::~AtomicFile() {
  stream_.reset();
  if (temporary_.empty()) return;
  discard_file(temporary_);
  replace_temporary_name(temporary_.c_str(), nullptr);
}

void AtomicFile::discard_all() {
  for (const char* name : temporary_names) {
    if (name != nullptr) std::remove(name);
  }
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
  if ((is_unnamed_ && !give_name(stream_.get(), temporary_)) || std::fclose(stream_.release()) != 0)
    error.assign(errno, std::generic_category());
  if (!error && !temporary_.empty()) std::filesystem::rename(temporary_, path_, error);
  if (error) fail("cannot write {}: {}", path_.string(), error.message());
}

}  // namespace puna
