#include "serving/apis/responses/store.h"

#include <algorithm>

namespace puna::serving {

void ResponseStore::put(const std::string& owner, const std::string& key, std::string text) {
  text.shrink_to_fit();
  auto shared = std::make_shared<const std::string>(std::move(text));
  const std::scoped_lock lock(mutex_);
  Shelf& shelf = shelves_[owner];
  remove(shelf, key);
  const auto entry =
      shelf.entries.insert(shelf.entries.end(), {key, std::move(shared), Clock::now()});
  shelf.by_key[key] = entry;
  shelf.bytes += entry->bytes();
  bytes_ += entry->bytes();
  evict();
}

std::shared_ptr<const std::string> ResponseStore::get(const std::string& owner,
                                                      const std::string& key) {
  const std::scoped_lock lock(mutex_);
  evict();
  Shelf& shelf = shelves_[owner];
  const auto found = shelf.by_key.find(key);
  if (found == shelf.by_key.end()) return nullptr;
  shelf.entries.splice(shelf.entries.end(), shelf.entries, found->second);
  found->second->last_used = Clock::now();
  return found->second->text;
}

void ResponseStore::erase(const std::string& owner, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  remove(shelves_[owner], key);
}

void ResponseStore::remove(Shelf& shelf, const std::string& key) {
  const auto node = shelf.by_key.extract(key);
  if (node.empty()) return;
  shelf.bytes -= node.mapped()->bytes();
  bytes_ -= node.mapped()->bytes();
  shelf.entries.erase(node.mapped());
}

void ResponseStore::evict() {
  const Clock::time_point oldest = Clock::now() - max_idle_;
  for (auto& [owner, shelf] : shelves_) {
    while (!shelf.entries.empty() && shelf.entries.front().last_used <= oldest) {
      remove(shelf, shelf.entries.front().key);
    }
  }
  const auto bytes_held = [](const auto& owned) { return owned.second.bytes; };
  while (bytes_ > max_bytes_) {
    Shelf& fullest = std::ranges::max_element(shelves_, {}, bytes_held)->second;
    remove(fullest, fullest.entries.front().key);
  }
}

}  // namespace puna::serving
