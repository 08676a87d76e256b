#include "runtime/kv_cache/disk_cache.h"

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/kv_cache/page_file.h"

namespace puna {
namespace {

// With more than this queued for writing, `save` waits for the disk.
constexpr uint64_t kMostQueuedBytes = uint64_t{128} << 20;
constexpr auto kRestAfterFailure = std::chrono::seconds(30);

constexpr uint64_t kLargestTableBytes = uint64_t{256} << 20;

PageKey table_key(const Digest& root) { return {.before = root, .stream = -1, .tokens = {0}}; }

uint64_t space_taken(uint64_t file_bytes) { return round_up<uint64_t>(file_bytes, 4096); }

// The pages get a subfolder, so that the folder which the user gave may hold other things.
Path make_private_folder(const Path& given) {
  const Path own = given / fmt::format("prefixes-{}", page_file::kVersion);
  std::error_code error;
  if (create_directories(given, error))
    permissions(given, std::filesystem::perms::owner_all, error);
  if (error) fail("cannot make the cache folder {}: {}", given.string(), error.message());
  if (!create_private_folder(own)) {
    fail("cannot make the cache folder {}: {}", own.string(), system_reason());
  }
  return own;
}

}  // namespace

DiskCache::DiskCache(const Path& folder, uint64_t limit, Warn warn)
    : folder_(make_private_folder(folder)),
      limit_(limit),
      warn_(std::move(warn)),
      folder_lock_(open_file(folder_, OpenMode::folder)) {
  if (!folder_lock_) {
    fail("cannot use the cache folder {}: {}", folder_.string(), system_reason());
  }
  if (!make_private(folder_lock_.get())) {
    fail("the cache folder {} is not yours alone; give another --cache-dir", folder_.string());
  }
  if (!try_lock(folder_lock_.get())) {
    fail("another process uses the cache folder {}; give each its own --cache-dir",
         folder.string());
  }
  list_files();
  make_room(0, UINT64_MAX);
  writer_ = std::thread([this] { work(); });
}

DiskCache::~DiskCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

void DiskCache::list_files() {
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (entry.path().extension() == ".page") list_file(entry.path());
  }
}

void DiskCache::list_file(const Path& path) {
  if (std::optional<page_file::Summary> file = page_file::summarise(path)) {
    bytes_ += space_taken(file->bytes);
    time_ = std::max(time_, file->time);
    files_.add(std::move(file->key), {space_taken(file->bytes)}, file->time);
  } else {
    discard_file(path);
  }
}

Path DiskCache::path_of(const PageKey& key) const { return folder_ / page_file::name_of(key); }

uint64_t DiskCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

int DiskCache::reach(const PageKey& wanted) const {
  const std::lock_guard lock(mutex_);
  return files_.reach(wanted);
}

std::optional<PageKey> DiskCache::read(const PageKey& wanted, std::span<uint8_t> out) {
  std::unique_lock lock(mutex_);
  const Item* found = files_.covering(wanted);
  if (found == nullptr) return std::nullopt;
  const PageKey key = found->first;
  const Contents unwritten = found->second.value.unwritten;
  lock.unlock();
  if (unwritten) std::ranges::copy(*unwritten, out.begin());
  if (unwritten || page_file::read(path_of(key), key, out)) return key;
  lock.lock();
  if (Item* bad = files_.find(key)) remove(*bad);
  return std::nullopt;
}

void DiskCache::remove(Item& item) {
  discard_file(path_of(item.first));
  forget(item);
}

void DiskCache::forget(Item& item) {
  bytes_ -= item.second.value.bytes;
  touched_.erase(item.first);
  files_.erase(item);
}

bool DiskCache::make_room(uint64_t bytes, uint64_t older_than) {
  while (bytes <= limit_ && bytes_ + bytes > limit_) {
    const auto [time, key] = *files_.oldest_first().begin();
    if (time >= older_than) return false;
    remove(*files_.find(*key));
  }
  return bytes <= limit_;
}

// A time of use that is later than all others, and leaves room before it for this many pages.
uint64_t DiskCache::next_time(size_t pages) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return time_ = std::max<uint64_t>(time_ + pages, now.count());
}

void DiskCache::enqueue(const PageKey& key, const Contents& contents, uint64_t time) {
  const uint64_t size = space_taken(page_file::size_with(contents->size()));
  files_.add(key, {size, contents}, time);
  bytes_ += size;
  queue_.emplace_back(key, contents);
  queued_bytes_ += contents->size();
  changed_.notify_all();
}

void DiskCache::save_table(const Digest& root, std::vector<uint8_t> bytes) {
  const PageKey key = table_key(root);
  const uint64_t size = space_taken(page_file::size_with(bytes.size()));
  const std::lock_guard lock(mutex_);
  if (size > limit_ / 8 || Clock::now() < next_try_) return;
  // The earlier file stays until the new one takes its name.
  if (Item* earlier = files_.find(key)) files_.touch(*earlier, next_time(1));
  make_room(size, UINT64_MAX);
  if (Item* earlier = files_.find(key)) forget(*earlier);
  enqueue(key, std::make_shared<std::vector<uint8_t>>(std::move(bytes)), next_time(1));
}

std::vector<uint8_t> DiskCache::read_table(const Digest& root) {
  const PageKey key = table_key(root);
  std::unique_lock lock(mutex_);
  const Item* found = files_.find(key);
  if (found == nullptr || found->second.value.bytes > kLargestTableBytes) return {};
  if (const Contents& unwritten = found->second.value.unwritten) return *unwritten;
  lock.unlock();
  const std::optional<page_file::Summary> file = page_file::summarise(path_of(key));
  std::vector<uint8_t> bytes(file ? file->bytes - page_file::size_with(0) : 0);
  if (!page_file::read(path_of(key), key, bytes)) bytes.clear();
  return bytes;
}

void DiskCache::save(std::span<const Page> pages, const PageMemory& memory) {
  std::unique_lock lock(mutex_);
  // Later pages count as older, so that a prompt is evicted from its end.
  const uint64_t newest = next_time(pages.size());
  for (size_t i = 0; i < pages.size(); ++i) {
    if (Item* item = files_.covering(pages[i].key)) {
      files_.touch(*item, newest - i);
      touched_.insert(item->first);
    }
  }
  for (size_t i = 0; i < pages.size() && Clock::now() >= next_try_; ++i) {
    const Page& page = pages[i];
    if (files_.covering(page.key) != nullptr) continue;
    changed_.wait(lock, [&] { return queued_bytes_ < kMostQueuedBytes; });
    if (Item* shorter = files_.superseded_by(page.key)) remove(*shorter);
    if (!make_room(space_taken(page_file::size_with(page.bytes)), newest - i)) break;
    const auto contents = std::make_shared<std::vector<uint8_t>>(page.bytes);
    memory.read_page(page.id, *contents);
    enqueue(page.key, contents, newest - i);
  }
  changed_.notify_all();
}

void DiskCache::write_next(std::unique_lock<std::mutex>& lock) {
  const auto [key, contents] = std::move(queue_.front());
  queue_.pop_front();
  std::string problem;
  if (files_.find(key) != nullptr) {
    lock.unlock();
    try {
      page_file::write(path_of(key), key, *contents);
    } catch (const std::exception& error) {
      problem = error.what();
    }
    lock.lock();
  }
  Item* item = files_.find(key);
  if (item == nullptr) {
    discard_file(path_of(key));  // it was evicted meanwhile
  } else if (problem.empty()) {
    if (item->second.value.unwritten == contents) item->second.value.unwritten.reset();
    touched_.insert(key);
  } else {
    // The file that this one was to replace counts again, unless a later write is queued.
    if (item->second.value.unwritten == contents) {
      forget(*item);
      list_file(path_of(key));
      make_room(0, UINT64_MAX);
    }
    if (Clock::now() >= next_try_) warn_(problem + "; new prefixes stay in memory for now");
    next_try_ = Clock::now() + kRestAfterFailure;
  }
  queued_bytes_ -= contents->size();
  changed_.notify_all();
}

void DiskCache::store_next_time(std::unique_lock<std::mutex>& lock) {
  const PageKey key = std::move(touched_.extract(touched_.begin()).value());
  const uint64_t time = files_.find(key)->second.age->first;
  lock.unlock();
  set_modified_time(path_of(key), int64_t(time));
  lock.lock();
}

void DiskCache::work() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty() || !touched_.empty() || !stopping_) {
    if (!queue_.empty()) {
      write_next(lock);
    } else if (!touched_.empty()) {
      store_next_time(lock);
    } else {
      changed_.wait(lock);
    }
  }
}

}  // namespace puna
