#include "weights/hub/blob.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <vector>

#include "base/error.h"
#include "weights/hub/names.h"

namespace puna::hub {

bool has_contents(const Path& path, const RemoteFile& file) {
  if (!is_regular_file(path) || file_size(path) != file.size) return false;

  const bool in_lfs = is_sha256(file.checksum);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit_ex(hash.get(), in_lfs ? EVP_sha256() : EVP_sha1(), nullptr) != 1) {
    fail("OpenSSL offers no {} to check downloads with", in_lfs ? "SHA-256" : "SHA-1");
  }
  if (!in_lfs) {
    const std::string header = fmt::format("blob {}", file.size);
    EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);  // git hashes the NUL too
  }
  const Descriptor source(path, O_RDONLY);
  std::vector<char> chunk(size_t{1} << 20);
  while (const ssize_t count = read(source.get(), chunk.data(), chunk.size())) {
    if (count < 0) fail("cannot read {}: {}", path.string(), system_reason());
    EVP_DigestUpdate(hash.get(), chunk.data(), static_cast<size_t>(count));
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(hash.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex == file.checksum;
}

Descriptor::Descriptor(const Path& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) fail("cannot open {}: {}", path.string(), system_reason());
}

Descriptor::~Descriptor() { close(number_); }

FileLock::FileLock(const Path& path, const std::function<void()>& before_waiting,
                   const std::function<void()>& pulse) {
  create_directories(path.parent_path());
  struct stat status {};
  do {
    const int file = file_.emplace(path, O_RDWR | O_CREAT | O_NOFOLLOW).get();
    if (flock(file, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return;  // no locks here; the checksum still guards the result
      if (before_waiting) before_waiting();
      while (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (pulse) pulse();
        usleep(50'000);
      }
    }
    // Some versions of Python's filelock delete the file as they let go.
  } while (fstat(file_->get(), &status) == 0 && status.st_nlink == 0);
}

PartialFile::PartialFile(const Path& path)
    : path_(path), file_(path, O_WRONLY | O_CREAT | O_NOFOLLOW), size_(file_size(path)) {}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (count < 0) fail_to_write();
    size_ += static_cast<size_t>(count);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void PartialFile::clear() {
  if (ftruncate(file_.get(), 0) != 0) fail_to_write();
  size_ = 0;
}

void PartialFile::finish_as(const Path& blob) {
  if (fsync(file_.get()) != 0) fail_to_write();
  std::filesystem::rename(path_, blob);
}

void PartialFile::fail_to_write() const {
  const std::string reason = system_reason();
  fail("cannot write in {}: {}; make room and run again to resume, or set HF_HOME to another disk",
       path_.parent_path().string(), reason);
}

}  // namespace puna::hub
