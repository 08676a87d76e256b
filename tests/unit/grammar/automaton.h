#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <vector>

namespace puna {

// A whole, minimal automaton over a and b, by the textbook's constructions. State 0 is the start.
struct Automaton {
  std::vector<std::array<int, 2>> next;
  std::vector<bool> accepts;

  template <class Key, class Step, class Accepts>
  static Automaton explore(Key start, Step step, Accepts is_accepting) {
    Automaton made;
    std::vector<Key> keys = {start};
    std::map<Key, int> numbers = {{start, 0}};
    for (size_t at = 0; at < keys.size(); ++at) {
      made.accepts.push_back(is_accepting(keys[at]));
      made.next.emplace_back();
      for (const int letter : {0, 1}) {
        const auto [entry, is_new] = numbers.emplace(step(keys[at], letter), int(keys.size()));
        if (is_new) keys.push_back(entry->first);
        made.next[at][letter] = entry->second;
      }
    }
    return made.minimal();
  }

  static Automaton of(std::string_view text) {
    const auto step = [&](size_t at, int letter) {
      return at < text.size() && text[at] == 'a' + letter ? at + 1 : text.npos;
    };
    return explore(size_t{0}, step, [&](size_t at) { return at == text.size(); });
  }

  Automaton minimal() const {
    std::vector<int> group(accepts.begin(), accepts.end());
    for (size_t count = 0;;) {
      std::map<std::array<int, 3>, int> numbers;
      std::vector<int> finer;
      for (size_t i = 0; i < next.size(); ++i) {
        const std::array key = {group[i], group[next[i][0]], group[next[i][1]]};
        finer.push_back(numbers.emplace(key, int(numbers.size())).first->second);
      }
      group = finer;
      if (numbers.size() > count) {
        count = numbers.size();
        continue;
      }
      Automaton made = {decltype(next)(count), std::vector<bool>(count)};
      for (size_t i = 0; i < next.size(); ++i) {
        made.next[group[i]] = {group[next[i][0]], group[next[i][1]]};
        made.accepts[group[i]] = accepts[i];
      }
      return made;
    }
  }

  Automaton combined(const Automaton& other, const std::function<bool(bool, bool)>& rule) const {
    using Key = std::pair<int, int>;
    return explore(
        Key{},
        [&](Key at, int letter) {
          return Key{next[at.first][letter], other.next[at.second][letter]};
        },
        [&](Key at) { return rule(accepts[at.first], other.accepts[at.second]); });
  }

  // This, and then `tail` once, or any number of times.
  Automaton then(const Automaton& tail, bool loops = false) const {
    using Key = std::pair<int, std::set<int>>;
    const auto ends = [&](const Key& at) {
      bool found = loops && accepts[at.first];
      for (const int state : at.second) found |= tail.accepts[state];
      return found;
    };
    const auto closed = [&](Key at) {
      if (loops ? ends(at) : accepts[at.first]) at.second.insert(0);
      return at;
    };
    const auto step = [&](const Key& at, int letter) {
      Key to = {next[at.first][letter], {}};
      for (const int state : at.second) to.second.insert(tail.next[state][letter]);
      return closed(to);
    };
    return explore(closed({}), step, ends);
  }

  // Whether `text` is a match, and whether it is the start of one.
  std::pair<bool, bool> judge(std::string_view text) const {
    int state = 0;
    for (const char letter : text) {
      if (letter != 'a' && letter != 'b') return {false, false};
      state = next[state][letter - 'a'];
    }
    return {accepts[state], accepts[state] || next[state] != std::array{state, state}};
  }
};

}  // namespace puna
