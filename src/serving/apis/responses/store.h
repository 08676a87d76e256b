#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/clock.h"

namespace puna::serving {

// Keeps texts in memory for the Responses API, apart for each owner. When it is full, the owner who
// holds the most loses the text that was used longest ago. Any thread may use it.
class ResponseStore {
 public:
  explicit ResponseStore(size_t max_bytes = size_t{64} << 20,
                         Clock::duration max_idle = std::chrono::hours(24))
      : max_bytes_(max_bytes), max_idle_(max_idle) {}

  void put(const std::string& owner, const std::string& key, std::string text);
  // Null if there is none. It counts as a use of the text.
  std::shared_ptr<const std::string> get(const std::string& owner, const std::string& key);
  void erase(const std::string& owner, const std::string& key);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const std::string> text;
    Clock::time_point last_used;

    // With an allowance for the key and the containers' nodes.
    size_t bytes() const { return text->size() + 512; }
  };
  // One owner's entries.
  struct Shelf {
    std::list<Entry> entries;  // the least recently used first
    std::map<std::string, std::list<Entry>::iterator> by_key;
    size_t bytes = 0;
  };

  void remove(Shelf& shelf, const std::string& key);
  // Removes the entries that are too old, and those that do not fit.
  void evict();

  const size_t max_bytes_;
  const Clock::duration max_idle_;
  std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
  size_t bytes_ = 0;
};

}  // namespace puna::serving
