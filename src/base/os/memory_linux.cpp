#include "base/os/memory.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

namespace puna {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t page_size() { return size_t(sysconf(_SC_PAGESIZE)); }

void advise(Bytes range, int advice) {
  const size_t head = reinterpret_cast<uintptr_t>(range.data()) % page_size();
  madvise(const_cast<uint8_t*>(range.data()) - head, range.size() + head, advice);
}

}  // namespace

Mapping Mapping::allocate(size_t size) {
  if (size == 0) return {};
  size = round_up(size, page_size());
  // A huge page starts at a multiple of its size, so map a little more and trim.
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    fail<OutOfMemory>("cannot allocate {}: {}; set a lower --memory", format_bytes(size),
                      system_reason());
  }
  if (slack == 0) return {mapped, size};
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  uint8_t* start = static_cast<uint8_t*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(start + size, slack - head);
  madvise(start, size, MADV_HUGEPAGE);
  return {start, size};
}

Mapping Mapping::open(const Path& path) {
  OpenFile file = open_or_fail(path, OpenMode::read_now);
  const int number = fileno(file.get());
  struct stat status {};
  if (fstat(number, &status) != 0) fail("cannot open {}: {}", path.string(), system_reason());
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path.string());
  const auto size = size_t(status.st_size);
  if (size == 0) return {};
  void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number, 0);
  if (mapped == MAP_FAILED) fail("cannot map {}: {}", path.string(), system_reason());
  Mapping mapping(mapped, size);
  mapping.watch_ = std::make_shared<FileWatch>(path, std::move(file), mapping.range_);
  return mapping;
}

WatchedFiles Mapping::watch() const {
  WatchedFiles files;
  if (watch_) files.add(watch_);
  return files;
}

Mapping::~Mapping() {
  if (watch_) watch_->forget_mapping();
  if (!range_.empty()) munmap(range_.data(), range_.size());
}

void prefer_node(const Mapping& mapping, int node) {
  int policy = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
  if (policy != MPOL_DEFAULT) return;
  std::vector<uint64_t> mask(node / 64 + 1);
  mask.back() = uint64_t{1} << node % 64;
  // Linux reads one bit less than it is told.
  syscall(SYS_mbind, mapping.data(), mapping.size(), MPOL_PREFERRED, mask.data(),
          64 * mask.size() + 1, 0U);
}

void lock_pages(Bytes range) {
  if (range.empty() || mlock(range.data(), range.size()) == 0) return;
  fail<OutOfMemory>("cannot lock {} in memory: {}; raise `ulimit -l`", format_bytes(range.size()),
                    system_reason());
}

// Linux reads at most the disk's largest request for each call, which may be as little as 128 KiB,
// so each 128 KiB is asked for. The first call in each MiB asks for all of that MiB, so that a disk
// with larger requests reads it in one.
void fetch_file_pages(Bytes range) {
  constexpr size_t kPiece = size_t{1} << 20;
  constexpr size_t kSurePart = size_t{128} << 10;
  for (size_t at = 0; at < range.size(); at += kSurePart) {
    advise(range.subspan(at, std::min(range.size() - at, at % kPiece == 0 ? kPiece : kSurePart)),
           MADV_WILLNEED);
  }
}

void release_file_pages(Bytes range) { advise(range, MADV_DONTNEED); }

}  // namespace puna
