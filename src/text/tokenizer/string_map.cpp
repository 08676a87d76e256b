#include "text/tokenizer/string_map.h"

#include <bit>
#include <utility>

#include "base/error.h"

namespace puna {

StringMap::StringMap(size_t expected) : slots_(std::bit_ceil(expected * 3 / 2 + 16)) {}

size_t StringMap::locate(std::string_view key, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t i = hash & mask;; i = (i + 1) & mask) {
    const Slot& slot = slots_[i];
    if (slot.value == kAbsent) return i;
    if (slot.hash == hash &&
        key == std::string_view(keys_.data() + slot.key_offset, slot.key_size)) {
      return i;
    }
  }
}

void StringMap::set(std::string_view key, int32_t value) {
  if (size_ * 4 >= slots_.size() * 3) grow();
  const uint32_t hash = hash_of(key);
  Slot& slot = slots_[locate(key, hash)];
  if (slot.value == kAbsent) {
    if (keys_.size() + key.size() > UINT32_MAX) fail("the vocabulary is over the limit of 4 GiB");
    slot = {hash, uint32_t(keys_.size()), uint32_t(key.size())};
    keys_ += key;
    ++size_;
  }
  slot.value = value;
}

void StringMap::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
  for (const Slot& slot : old) {
    if (slot.value == kAbsent) continue;
    slots_[locate({keys_.data() + slot.key_offset, slot.key_size}, slot.hash)] = slot;
  }
}

}  // namespace puna
