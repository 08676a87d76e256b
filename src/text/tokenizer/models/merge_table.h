#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/token.h"

namespace puna {

// BPE's merges, by their pair of tokens. It is a hash table with four merges to a cache line, so a
// look-up seldom branches, and the CPU can overlap it with the next.
class MergeTable {
 public:
  static constexpr uint32_t kNoRank = (1 << 23) - 1;  // above the rank of any merge

  struct Merge {
    uint32_t rank;
    Token result;
  };

  explicit MergeTable(size_t expected = 0) : buckets_(expected / 2 + 8) {}

  // A pair keeps the last merge that is set for it.
  void set(Token left, Token right, Merge merge);

  Merge find(Token left, Token right) const {
    const uint64_t key = key_of(left, right);
    for (size_t i = home_of(key);; i = after(i)) {
      const Bucket& bucket = buckets_[i];
      uint64_t value = 0;
      for (size_t k = 0; k < kWays; ++k) {
        value |= bucket.values[k] & -uint64_t(bucket.keys[k] == key);
      }
      const uint64_t goes_on = bucket.values[0] & kOverflowed & -uint64_t(value == 0);
      if (goes_on == 0) [[likely]] {
        return {kNoRank - (uint32_t(value >> 32) & kNoRank), Token(uint32_t(value))};
      }
    }
  }

 private:
  static constexpr size_t kWays = 4;
  // Set in a bucket's first value if one of its pairs lies in a later bucket.
  static constexpr uint64_t kOverflowed = uint64_t{1} << 63;

  // A value is kNoRank less the rank, and then the result. It is 0 in an empty place.
  struct alignas(64) Bucket {
    std::array<uint64_t, kWays> keys{};
    std::array<uint64_t, kWays> values{};
  };

  static uint64_t key_of(Token left, Token right) { return uint64_t(left) << 32 | uint32_t(right); }
  size_t home_of(uint64_t key) const {
    return (key * 0x9E3779B97F4A7C15 >> 32) * buckets_.size() >> 32;
  }
  size_t after(size_t i) const { return i + 1 < buckets_.size() ? i + 1 : 0; }
  void grow();

  std::vector<Bucket> buckets_;
  size_t size_ = 0;
};

}  // namespace puna
