#include "weights/hub/blob.h"

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <thread>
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
  const OpenFile source = open_or_fail(path, OpenMode::read);
  std::vector<char> chunk(size_t{1} << 20);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), source.get())) {
    EVP_DigestUpdate(hash.get(), chunk.data(), count);
  }
  if (std::ferror(source.get()) != 0) fail("cannot read {}: {}", path.string(), system_reason());

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(hash.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex == file.checksum;
}

FileLock::FileLock(const Path& path, const std::function<void()>& before_waiting,
                   const std::function<void()>& heartbeat) {
  create_directories(path.parent_path());
  do {
    file_ = open_or_fail(path, OpenMode::update);
    if (try_lock(file_.get())) continue;
    if (before_waiting) before_waiting();
    while (!try_lock(file_.get())) {
      if (heartbeat) heartbeat();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    // Some versions of Python's filelock delete the file as they let go.
  } while (is_deleted(file_.get()));
}

PartialFile::PartialFile(const Path& path)
    : path_(path), file_(open_or_fail(path, OpenMode::update)), size_(file_size(path)) {
  std::setbuf(file_.get(), nullptr);  // so that a killed process loses nothing that it received
  if (std::fseek(file_.get(), 0, SEEK_END) != 0) fail_to_write();
}

void PartialFile::append(std::string_view bytes) {
  const size_t count = std::fwrite(bytes.data(), 1, bytes.size(), file_.get());
  size_ += count;
  if (count != bytes.size()) fail_to_write();
}

void PartialFile::clear() {
  if (!truncate_and_rewind(file_.get())) fail_to_write();
  size_ = 0;
}

void PartialFile::finish_as(const Path& blob) {
  if (!sync_to_disk(file_.get())) fail_to_write();
  std::filesystem::rename(path_, blob);
}

void PartialFile::fail_to_write() const {
  const std::string reason = system_reason();
  fail("cannot write in {}: {}; make room and run again to resume, or set HF_HOME to another disk",
       path_.parent_path().string(), reason);
}

}  // namespace puna::hub
