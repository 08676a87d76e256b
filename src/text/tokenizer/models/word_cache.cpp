#include "text/tokenizer/models/word_cache.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/string_map.h"

namespace puna {
namespace {

constexpr size_t kMinCacheSlots = 1 << 10;
constexpr size_t kMaxCacheSlots = 1 << 17;
constexpr size_t kMaxSpilledIds = 1 << 20;
constexpr size_t kMaxCachedWordBytes = 256;
// A word that finds no slot this near to its own is not cached, so collisions cost a bounded time.
constexpr size_t kMaxProbes = 16;

// For each size below 16, two masks that keep as many bytes.
constexpr auto kByteMasks = [] {
  std::array<std::array<uint64_t, 2>, 16> masks{};
  for (size_t size = 0; size < masks.size(); ++size) {
    for (size_t i = 0; i < size; ++i) masks[size][i / 8] |= uint64_t{0xFF} << i % 8 * 8;
  }
  return masks;
}();

// Not inlined: a compiler that knows a bound on the size copies by an instruction that starts
// slowly.
[[gnu::noinline]] void append_ids(std::vector<Token>& out, std::span<const Token> ids) {
  out.insert(out.end(), ids.begin(), ids.end());
}

thread_local uint64_t current_word_scope = 0;

uint64_t new_word_scope() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

PrivateWords::PrivateWords() : outer_(std::exchange(current_word_scope, new_word_scope())) {}

PrivateWords::~PrivateWords() { current_word_scope = outer_; }

inline WordCache::Key WordCache::short_key(std::string_view text, size_t begin, size_t size,
                                           unsigned variant) {
  const char* word = text.data() + begin;
  Key key{};
  if (begin + 16 <= text.size()) [[likely]] {
    key = {load_bytes<uint64_t>(word) & kByteMasks[size][0],
           load_bytes<uint64_t>(word + 8) & kByteMasks[size][1]};
  } else if (size > 8) {
    key = {load_bytes<uint64_t>(word), load_bytes<uint64_t>(word + size - 8) >> (16 - size) * 8};
  } else {
    key.low = load_up_to_8({word, size});
  }
  key.high |= uint64_t(variant << 4 | size) << 56;
  return key;
}

inline size_t WordCache::home_of(Key key) const {
  return (key.low * 0x9E3779B97F4A7C15 + key.high * 0xC2B2AE3D27D4EB4F) >> shift_;
}

// The slot that has `key`, or an empty one for it. Null if neither is near.
inline WordCache::Slot* WordCache::locate(Key key) {
  const size_t home = home_of(key);
  for (size_t i = 0; i < kMaxProbes; ++i) {
    Slot& slot = slots_[(home + i) & (slots_.size() - 1)];
    if (slot.key == key || slot.key.high == 0) return &slot;
  }
  return nullptr;
}

void WordCache::expect(size_t text_bytes) {
  if (scope_ != current_word_scope) *this = WordCache();
  scope_ = current_word_scope;
  const size_t slots = std::clamp(std::bit_ceil(text_bytes / 32), kMinCacheSlots, kMaxCacheSlots);
  if (slots > slots_.size()) resize(slots);
}

void WordCache::resize(size_t slots) {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots));
  shift_ = std::countl_zero(uint64_t(slots - 1));
  for (const Slot& slot : old) {
    if (Slot* place = slot.key.high != 0 ? locate(slot.key) : nullptr) *place = slot;
  }
}

void WordCache::append(const Words& words, unsigned variant, const Encode& encode,
                       std::vector<Token>& out) {
  // All the slots are fetched first, so that their cache misses overlap.
  std::array<Key, kWordsPerBatch> keys;
  std::array<uint32_t, kWordsPerBatch> homes;
  const auto [text, begins, ends] = words;
  PUNA_ASSERT(ends.size() <= kWordsPerBatch);
  for (size_t i = 0; i < ends.size(); ++i) {
    const size_t size = ends[i] - begins[i];
    keys[i] = size <= kMaxShortBytes ? short_key(text, begins[i], size, variant)
                                     : Key{hash_bytes(words[i]), uint64_t(variant) << 60 | size};
    homes[i] = uint32_t(home_of(keys[i]));
    __builtin_prefetch(&slots_[homes[i]]);
  }

  // Ids gather here, so that a slot's can be copied with no branch on their number.
  std::array<Token, kInlineIds * kWordsPerBatch> gathered;
  Token* end = gathered.data();
  for (size_t i = 0; i < ends.size(); ++i) {
    const Slot* slot = &slots_[homes[i]];  // the table never shrinks
    if (slot->key != keys[i]) slot = locate(keys[i]);
    if (slot != nullptr && slot->inline_count > 0) [[likely]] {
      std::memcpy(end, slot->ids.data(), sizeof slot->ids);
      end += slot->inline_count;
      continue;
    }
    append_ids(out, {gathered.data(), end});
    end = gathered.data();
    append_other(words[i], keys[i], encode, out);
  }
  append_ids(out, {gathered.data(), end});
}

void WordCache::append_other(std::string_view word, Key key, const Encode& encode,
                             std::vector<Token>& out) {
  const bool is_cacheable = word.size() <= kMaxCachedWordBytes;
  if (const Slot* slot = locate(key); slot != nullptr && slot->spilled_count > 0) {
    const Token* ids = &spilled_[size_t(slot->ids[0])];
    if (word.size() <= kMaxShortBytes ||
        std::memcmp(ids + slot->spilled_count, word.data(), word.size()) == 0) {
      return append_ids(out, {ids, slot->spilled_count});
    }
  }
  const size_t first = out.size();
  if (encode(word) && is_cacheable) store(key, word, std::span(out).subspan(first));
}

void WordCache::store(Key key, std::string_view word, std::span<const Token> ids) {
  Slot* slot = locate(key);
  if (slot == nullptr || ids.empty() || ids.size() > UINT16_MAX) return;
  const bool is_long = word.size() > kMaxShortBytes;
  const size_t spill = ids.size() + (is_long ? word.size() / sizeof(Token) + 1 : 0);
  if (size_ == kMaxCacheSlots / 2 || spilled_.size() + spill > kMaxSpilledIds) {
    std::ranges::fill(slots_, Slot());
    spilled_.clear();
    size_ = 0;
    return;
  }
  *slot = {key};
  if (is_long || ids.size() > kInlineIds) {
    slot->ids[0] = Token(spilled_.size());
    slot->spilled_count = uint16_t(ids.size());
    spilled_.reserve(kMaxSpilledIds);  // its pages take memory only once they are written
    spilled_.resize(spilled_.size() + spill);
    Token* after = std::ranges::copy(ids, &spilled_[size_t(slot->ids[0])]).out;
    if (is_long) std::memcpy(after, word.data(), word.size());
  } else {
    std::ranges::copy(ids, slot->ids.begin());
    slot->inline_count = uint16_t(ids.size());
  }
  if (++size_ * 2 > slots_.size()) resize(std::min(slots_.size() * 4, kMaxCacheSlots));
}

}  // namespace puna
