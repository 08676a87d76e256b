#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/digest.h"
#include "base/token.h"

namespace puna {

// All that decides a page's contents. A slot goes by the page of cells that it has reached.
struct PageKey {
  Digest before;  // the model, the owner, and the tokens of all earlier pages
  int stream = 0;
  bool is_state = false;  // so it is of use only after exactly these tokens
  std::vector<Token> tokens;

  auto operator<=>(const PageKey&) const = default;

  // How many of the first cells the two pages have in common.
  int common_cells(const PageKey& other) const {
    if (before != other.before || stream != other.stream) return 0;
    return int(std::ranges::mismatch(tokens, other.tokens).in1 - tokens.begin());
  }
  bool covers(const PageKey& other) const {
    return is_state ? *this == other : common_cells(other) == std::ssize(other.tokens);
  }
};

// Pages by their keys, and by when they were last used.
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

  // The most of `wanted`'s first cells that one page can stand for.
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

  // Each of these three is null if there is none.
  Item* find(const PageKey& key) {
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : &*found;
  }
  Item* covering(const PageKey& wanted) {
    const auto found = items_.lower_bound(wanted);
    return found != items_.end() && found->first.covers(wanted) ? &*found : nullptr;
  }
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
