#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace puna {

// For hash tables. It is much faster than std::hash on short strings.
uint64_t hash_bytes(std::string_view bytes);

// A flat hash table from strings to numbers that are not negative. It owns its keys.
class StringMap {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit StringMap(size_t expected = 0);

  void set(std::string_view key, int32_t value);
  int32_t find(std::string_view key) const;
  size_t size() const { return size_; }

 private:
  struct Slot {
    uint64_t tag = 0;         // a short key and its size, or a long key's hash and size
    uint32_t key_offset = 0;  // of a long key
    int32_t value = kAbsent;
  };

  size_t home_of(uint64_t tag) const;
  size_t locate(std::string_view key, uint64_t tag) const;
  void grow();

  std::vector<Slot> slots_;  // a power of two, at most three quarters full
  std::string keys_;
  size_t size_ = 0;
};

}  // namespace puna
