#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/page.h"
#include "runtime/kv_cache/page_index.h"

namespace puna {

// The prefix cache's disk tier: a file for each page, in an owner-only folder, under a limit in
// bytes. A file that is missing, cut or changed counts as absent. Any thread may use it, for any
// number of models.
class DiskCache {
 public:
  using Warn = std::function<void(std::string_view)>;

  DiskCache(const Path& folder, uint64_t limit, Warn warn);
  ~DiskCache();  // finishes the queued writes

  uint64_t bytes() const;
  int reach(const PageKey& wanted) const;
  // Reads a page that covers `wanted`, and returns that page's key.
  std::optional<PageKey> read(const PageKey& wanted, std::span<uint8_t> out);

  struct Page {
    PageKey key;
    PageId id;
    size_t bytes;
  };
  // Keeps as many of the first pages as fit. They are written in the background.
  void save(std::span<const Page> pages, const PageMemory& memory);

  // A table of continuations is kept as a page of a stream of its own, under the root of its keys.
  // Saving replaces it, unless it would take over an eighth of the limit. None reads as no bytes.
  void save_table(const Digest& root, std::vector<uint8_t> bytes);
  std::vector<uint8_t> read_table(const Digest& root);

 private:
  using Contents = std::shared_ptr<const std::vector<uint8_t>>;
  struct File {
    uint64_t bytes;
    Contents unwritten;
  };
  using Item = PageIndex<File>::Item;

  void list_files();
  void list_file(const Path& path);  // counts it, or discards it if it is no whole page
  Path path_of(const PageKey& key) const;
  void remove(Item& item);
  void forget(Item& item);  // leaves its file
  bool make_room(uint64_t bytes, uint64_t older_than);
  uint64_t next_time(size_t pages);
  void enqueue(const PageKey& key, const Contents& contents, uint64_t time);
  void write_next(std::unique_lock<std::mutex>& lock);
  void store_next_time(std::unique_lock<std::mutex>& lock);
  void work();

  Path folder_;
  uint64_t limit_;
  Warn warn_;
  OpenFile folder_lock_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  PageIndex<File> files_;
  uint64_t bytes_ = 0;
  uint64_t time_ = 0;  // nanoseconds since 1970, as the files' own times are
  std::deque<std::pair<PageKey, Contents>> queue_;
  uint64_t queued_bytes_ = 0;
  std::set<PageKey> touched_;  // pages whose file time is older than their last use
  Clock::time_point next_try_;
  bool stopping_ = false;
  std::thread writer_;
};

}  // namespace puna
