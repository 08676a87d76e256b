#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/file_watch.h"

namespace puna {

// A node of the list that the signal handler walks without a lock. It is reused, and never freed.
struct FileWatch::GuardedRange {
  std::atomic<bool> is_taken = true;
  std::atomic<uint8_t*> begin = nullptr;  // null while the node guards nothing
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
  GuardedRange* next = nullptr;
};

namespace {

using GuardedRange = FileWatch::GuardedRange;

std::atomic<GuardedRange*> guarded_ranges = nullptr;
struct sigaction host_bus_action {};

// Maps zeros over the guarded range that holds `address`. Returns false if none does.
bool replace_with_zeros(const void* address) {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    uint8_t* begin = range->begin;
    const size_t size = range->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
    if (begin == nullptr || offset >= size || begin != range->begin) continue;
    range->has_faulted = true;
    return mmap(begin, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == begin;
  }
  return false;
}

// Any SIGBUS that is not from a guarded range has the effect that it would have had without Puna.
void on_bus_error(int number, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
  const struct sigaction host = host_bus_action;
  const bool was_sent = info->si_code <= 0;  // a real fault cannot be ignored
  if (host.sa_handler == SIG_IGN && was_sent) return;
  if (host.sa_handler == SIG_IGN || host.sa_handler == SIG_DFL) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  if ((host.sa_flags & SA_RESETHAND) != 0) host_bus_action.sa_handler = SIG_DFL;
  (host.sa_flags & SA_SIGINFO) != 0 ? host.sa_sigaction(number, info, context)
                                    : host.sa_handler(number);
}

void install_bus_handler() {
  sigaction(SIGBUS, nullptr, &host_bus_action);
  struct sigaction action = host_bus_action;
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (action.sa_flags & (SA_NODEFER | SA_RESTART));
  sigaction(SIGBUS, &action, nullptr);
}

GuardedRange* guard_range(std::span<uint8_t> mapped) {
  static std::once_flag installed;
  std::call_once(installed, install_bus_handler);
  GuardedRange* range = guarded_ranges;
  while (range != nullptr && range->is_taken.exchange(true)) range = range->next;
  if (range == nullptr) {
    range = new GuardedRange{.next = guarded_ranges};
    while (!guarded_ranges.compare_exchange_weak(range->next, range)) {
    }
  }
  range->has_faulted = false;
  range->size = mapped.size();
  range->begin = mapped.data();
  return range;
}

}  // namespace

FileWatch::FileWatch(Path path, OpenFile file, std::span<uint8_t> mapped)
    : path_(std::move(path)), file_(std::move(file)), stamp_(read_stamp()) {
  has_changed_ = stamp_.size != std::ssize(mapped);
  range_ = guard_range(mapped);
}

void FileWatch::forget_mapping() {
  const std::lock_guard lock(mutex_);
  if (range_ == nullptr) return;
  has_changed_ = has_changed_ || range_->has_faulted;
  range_->begin = nullptr;
  range_->is_taken = false;
  range_ = nullptr;
}

FileWatch::Stamp FileWatch::read_stamp() const {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0) return {.size = -1};
  std::error_code unknown;
  const Path name = std::filesystem::read_symlink(descriptor_path(file_.get()), unknown);
  return {status.st_size, nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim),
          fmt::format("{} {} {} {} {}", status.st_nlink, status.st_mode, status.st_uid,
                      status.st_gid, name.string())};
}

// `cp -p` may put the modification time back, but nothing can put back the status change time. That
// one also moves with a rename or a chmod, so it counts only if no such change explains it.
bool FileWatch::is_as_stamped() const {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0 || status.st_size != stamp_.size ||
      nanoseconds_of(status.st_mtim) != stamp_.modified) {
    return false;
  }
  if (nanoseconds_of(status.st_ctim) == stamp_.status_changed) return true;
  // A rename sets the time and the name one after the other, so let it finish.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  Stamp now = read_stamp();
  if (now.size != stamp_.size || now.modified != stamp_.modified) return false;
  const bool is_explained = now.attributes != stamp_.attributes;
  stamp_ = std::move(now);
  return is_explained;
}

bool FileWatch::has_changed() const {
  const std::lock_guard lock(mutex_);
  has_changed_ = has_changed_ || (range_ != nullptr && range_->has_faulted) || !is_as_stamped();
  return has_changed_;
}

std::vector<Path> WatchedFiles::paths() const {
  std::vector<Path> all(files_.size());
  std::ranges::transform(files_, all.begin(), &FileWatch::path);
  return all;
}

bool WatchedFiles::have_changed() const {
  return std::ranges::any_of(files_, &FileWatch::has_changed);
}

void WatchedFiles::check() const {
  const auto changed = std::ranges::find_if(files_, &FileWatch::has_changed);
  if (changed == files_.end()) return;
  fail(
      "{} changed on disk while it was in use, so it must be loaded again; to replace a file that "
      "is in use, rename the new one over it",
      (*changed)->path().string());
}

}  // namespace puna
