#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/digest.h"
#include "base/token.h"

namespace puna {

// Identifies a page by all that decides its contents. A page of recurrent state is keyed like the
// KV page that holds its last token.
struct PageKey {
  Digest before;  // a digest of the model, the request's owner, and earlier pages' tokens
  int stream = 0;
  bool is_state = false;  // recurrent state, which is valid only after exactly these tokens
  std::vector<Token> tokens;

  auto operator<=>(const PageKey&) const = default;

  // How many of the first cells the two pages have in common.
  int common_cells(const PageKey& other) const {
    if (before != other.before || stream != other.stream) return 0;
    return int(std::ranges::mismatch(tokens, other.tokens).in1 - tokens.begin());
  }
  // Whether this page can serve in place of `other`.
  bool covers(const PageKey& other) const {
    return is_state ? *this == other : common_cells(other) == std::ssize(other.tokens);
  }
};

// Finds pages by their keys, and orders them by their last use, for LRU eviction.
template <class Value>
class PageIndex {
 public:
  using Ages = std::multimap<uint64_t, const PageKey*>;
  struct Entry {
    Value value;
    Ages::iterator age;
  };
  using Item = std::pair<const PageKey, Entry>;

  const Ages& oldest_first() const { return ages_; }

  // How many of `wanted`'s first cells the best matching page can serve.
  int reach(PageKey wanted) const {
    while (!wanted.tokens.empty()) {
      const auto after = items_.lower_bound(wanted);
      const int common =
          std::max(after == items_.end() ? 0 : wanted.common_cells(after->first),
                   after == items_.begin() ? 0 : wanted.common_cells(std::prev(after)->first));
      if (!wanted.is_state || items_.contains(wanted)) return common;
      wanted.tokens.resize(std::min<size_t>(common, wanted.tokens.size() - 1));
    }
    return 0;
  }

  // These three return null if there is no such page.
  Item* find(const PageKey& key) {
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : &*found;
  }
  Item* covering(const PageKey& wanted) {
    const auto found = items_.lower_bound(wanted);
    return found != items_.end() && found->first.covers(wanted) ? &*found : nullptr;
  }
  // The page with fewer tokens that `key` would cover.
  Item* superseded_by(const PageKey& key) {
    auto found = items_.lower_bound(key);
    return found != items_.begin() && key.covers((--found)->first) ? &*found : nullptr;
  }

  Item& add(PageKey key, Value value, uint64_t time) {
    const auto [item, is_new] = items_.try_emplace(std::move(key), Entry{std::move(value)});
    if (is_new) item->second.age = ages_.emplace(time, &item->first);
    return *item;
  }
  void touch(Item& item, uint64_t time) {
    auto age = ages_.extract(item.second.age);
    age.key() = time;
    item.second.age = ages_.insert(std::move(age));
  }
  void erase(Item& item) {
    ages_.erase(item.second.age);
    items_.erase(items_.find(item.first));
  }

 private:
  std::map<PageKey, Entry> items_;
  Ages ages_;
};

}  // namespace puna
