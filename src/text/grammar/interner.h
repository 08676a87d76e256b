#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "text/grammar/budget.h"

namespace puna {

// Interns lists of 32-bit words: equal lists get equal ids, counted from 0.
class Interner {
 public:
  using Words = std::span<const uint32_t>;
  struct Entry {
    uint32_t id;
    bool is_new;
  };

  // `words` must not lie in this interner.
  Entry add(Words words) {
    if (size() * 2 >= slots_.size()) grow();
    const uint32_t hash = hash_of(words);
    size_t at = hash & (slots_.size() - 1);
    for (; slots_[at].id != kFree; at = (at + 1) & (slots_.size() - 1)) {
      if (slots_[at].hash != hash) continue;
      const Words held = (*this)[slots_[at].id];
      if (std::equal(held.begin(), held.end(), words.begin(), words.end())) {
        return {slots_[at].id, false};
      }
    }
    if (size() == kMaxLists || words_.size() + words.size() > kMaxWords) {
      refuse_grammar("its states are past the memory budget");
    }
    slots_[at] = {hash, uint32_t(size())};
    places_.push_back({uint32_t(words_.size()), uint32_t(words.size())});
    words_.insert(words_.end(), words.begin(), words.end());
    return {slots_[at].id, true};
  }
  Entry add(std::initializer_list<uint32_t> words) { return add(Words(words)); }

  // Valid until the next `add`.
  Words operator[](uint32_t id) const {
    return {words_.data() + places_[id].start, places_[id].size};
  }
  size_t size() const { return places_.size(); }
  size_t bytes() const {
    return std::span(words_).size_bytes() + size() * sizeof(Place) + slots_.size() * sizeof(Slot);
  }

  void clear() {
    words_.clear();
    places_.clear();
    slots_.assign(kFewestSlots, {});
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  static constexpr size_t kFewestSlots = 128;
  static constexpr size_t kMaxLists = size_t{1} << 22;
  static constexpr size_t kMaxWords = size_t{1} << 25;

  struct Place {
    uint32_t start;
    uint32_t size;
  };
  struct Slot {
    uint32_t hash = 0;
    uint32_t id = kFree;
  };

  static uint32_t hash_of(Words words) {
    uint64_t hash = words.size();
    for (const uint32_t word : words) hash = ((hash ^ hash >> 29) + word) * 0x9e3779b97f4a7c15;
    return uint32_t(hash >> 32);
  }

  void grow() {
    std::vector<Slot> wider(std::max(kFewestSlots, slots_.size() * 2));
    for (const Slot slot : slots_) {
      if (slot.id == kFree) continue;
      size_t at = slot.hash & (wider.size() - 1);
      while (wider[at].id != kFree) at = (at + 1) & (wider.size() - 1);
      wider[at] = slot;
    }
    slots_ = std::move(wider);
  }

  std::vector<uint32_t> words_;
  std::vector<Place> places_;
  std::vector<Slot> slots_;
};

}  // namespace puna
