#include "text/tokenizer/models/merge_table.h"

#include <utility>

#include "base/error.h"

namespace puna {

void MergeTable::set(Token left, Token right, Merge merge) {
  if (merge.rank >= kNoRank) fail("the merges are over the limit of {}", kNoRank);
  if (size_ >= buckets_.size() * 3) grow();
  const uint64_t key = key_of(left, right);
  for (size_t i = home_of(key);; i = after(i)) {
    Bucket& bucket = buckets_[i];
    for (size_t k = 0; k < kWays; ++k) {
      uint64_t& value = bucket.values[k];
      if (value != 0 && bucket.keys[k] != key) continue;
      size_ += value == 0;
      bucket.keys[k] = key;
      value = (value & kOverflowed) | uint64_t(kNoRank - merge.rank) << 32 | uint64_t(merge.result);
      return;
    }
    bucket.values[0] |= kOverflowed;
  }
}

void MergeTable::grow() {
  const MergeTable old = std::exchange(*this, MergeTable(size_ * 3 / 2));
  for (const Bucket& bucket : old.buckets_) {
    for (size_t k = 0; k < kWays && bucket.values[k] != 0; ++k) {
      const auto left = Token(bucket.keys[k] >> 32);
      const auto right = Token(uint32_t(bucket.keys[k]));
      set(left, right, old.find(left, right));
    }
  }
}

}  // namespace puna
