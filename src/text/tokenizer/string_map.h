#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace puna {

// A flat hash table from strings to numbers that are not negative. It owns its keys.
class StringMap {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit StringMap(size_t expected = 0);

  void set(std::string_view key, int32_t value);
  int32_t find(std::string_view key) const { return slots_[locate(key, hash_of(key))].value; }
  size_t size() const { return size_; }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t key_offset = 0;
    uint32_t key_size = 0;
    int32_t value = kAbsent;
  };

  static uint32_t hash_of(std::string_view key) {
    return uint32_t(std::hash<std::string_view>()(key));
  }
  size_t locate(std::string_view key, uint32_t hash) const;
  void grow();

  std::vector<Slot> slots_;  // a power of two, at most three quarters full
  std::string keys_;
  size_t size_ = 0;
};

}  // namespace puna
