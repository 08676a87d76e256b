#include "text/tokenizer/string_map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {

uint64_t hash_bytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

namespace {

constexpr size_t kMaxTaggedBytes = 7;

uint64_t tag_of(std::string_view key) {
  if (key.size() > kMaxTaggedBytes) {
    return uint64_t{1} << 63 | uint64_t(key.size()) << 31 | hash_bytes(key) >> 33;
  }
  return key.empty() ? 0 : uint64_t(key.size()) << 56 | load_up_to_8(key);
}

}  // namespace

StringMap::StringMap(size_t expected) : slots_(std::bit_ceil(expected * 3 / 2 + 16)) {}

size_t StringMap::home_of(uint64_t tag) const {
  return (tag ^ tag >> 29) * 0x9E3779B97F4A7C15 >> std::countl_zero(uint64_t(slots_.size() - 1));
}

inline size_t StringMap::locate(std::string_view key, uint64_t tag) const {
  for (size_t i = home_of(tag);; i = (i + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[i];
    if (slot.value == kAbsent) return i;
    if (slot.tag == tag && (key.size() <= kMaxTaggedBytes ||
                            key == std::string_view(&keys_[slot.key_offset], key.size()))) {
      return i;
    }
  }
}

int32_t StringMap::find(std::string_view key) const {
  return slots_[locate(key, tag_of(key))].value;
}

void StringMap::set(std::string_view key, int32_t value) {
  if (size_ * 4 >= slots_.size() * 3) grow();
  const uint64_t tag = tag_of(key);
  Slot& slot = slots_[locate(key, tag)];
  if (slot.value == kAbsent) {
    if (keys_.size() + key.size() > UINT32_MAX) fail("the vocabulary is over the limit of 4 GiB");
    slot = {tag, uint32_t(keys_.size())};
    if (key.size() > kMaxTaggedBytes) keys_ += key;
    ++size_;
  }
  slot.value = value;
}

void StringMap::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
    if (slot.value == kAbsent) continue;
    size_t i = home_of(slot.tag);
    while (slots_[i].value != kAbsent) i = (i + 1) & (slots_.size() - 1);
    slots_[i] = slot;
  }
}

}  // namespace puna
