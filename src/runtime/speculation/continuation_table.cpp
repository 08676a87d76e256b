#include "runtime/speculation/continuation_table.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace puna {
namespace {

// The contexts of a position, the least telling first: bit i stands for the token i + 1 back.
constexpr std::array<unsigned, 6> kContexts = {0b0, 0b10, 0b1, 0b11, 0b111, 0b1111};
// A context's counts are mixed with the prediction of those before it, which weighs this much.
constexpr float kBackOffCount = 2;
// A new token inherits this share of the count that it displaces, as in the Space-Saving algorithm.
constexpr float kInheritedShare = 0.8F;
// Counts are halved at this many observations, so that the table follows a change of subject.
constexpr float kMostSeen = 512;
// Each eviction leaves its neighbours this share of their counts, so that stale contexts go too.
constexpr float kAgeing = 0.9F;

struct TableHeader {
  std::array<char, 8> magic = {'P', 'U', 'N', 'A', 'N', 'E', 'X', 'T'};
  uint32_t version = 1;
  uint32_t entries = 0;

  bool operator==(const TableHeader&) const = default;
};

// Stored tables have these keys, so a change here needs a new version.
uint32_t context_key(std::span<const Token> context, unsigned mask) {
  uint64_t hash = mask;
  for (size_t back = 0; mask >> back != 0 && back < context.size(); ++back) {
    if ((mask >> back & 1) == 0) continue;
    hash = (hash * 0x9E3779B97F4A7C15 + uint32_t(context.rbegin()[ptrdiff_t(back)]) + 1);
  }
  return std::max(1U, uint32_t((hash ^ hash >> 32) * 0x9E3779B97F4A7C15 >> 32));
}

}  // namespace

void ContinuationTable::Entry::add(Token token, float count) {
  size_t at = std::ranges::find(tokens, token) - tokens.begin();
  if (at == tokens.size()) {
    at = std::ranges::min_element(counts) - counts.begin();
    tokens[at] = token;
    counts[at] *= kInheritedShare;
  }
  counts[at] += count;
}

bool ContinuationTable::Entry::is_valid(int vocabulary) const {
  const auto is_count = [](float count) { return count >= 0 && count <= 2 * kMostSeen; };
  return key != 0 && is_count(seen) && std::ranges::all_of(counts, is_count) &&
         std::ranges::all_of(tokens, [&](Token token) { return token >= 0 && token < vocabulary; });
}

const ContinuationTable::Entry* ContinuationTable::find(uint32_t key) const {
  const auto ways = std::span(entries_).subspan(first_way(key), kWays);
  const auto found = std::ranges::find(ways, key, &Entry::key);
  return found == ways.end() ? nullptr : &*found;
}

ContinuationTable::Entry& ContinuationTable::find_or_add(uint32_t key) {
  const auto ways = std::span(entries_).subspan(first_way(key), kWays);
  if (const auto found = std::ranges::find(ways, key, &Entry::key); found != ways.end())
    return *found;
  if (const auto free = std::ranges::find(ways, 0U, &Entry::key); free != ways.end()) {
    ++used_;
    return *free = {key};
  }
  for (Entry& entry : ways) entry.scale(kAgeing);
  return *std::ranges::min_element(ways, {}, &Entry::seen) = {key};
}

void ContinuationTable::Entry::scale(float factor) {
  seen *= factor;
  for (float& count : counts) count *= factor;
}

void ContinuationTable::learn(std::span<const Token> context, std::span<const Continuation> next,
                              float weight) {
  for (const unsigned mask : kContexts) {
    Entry& entry = find_or_add(context_key(context, mask));
    if (entry.seen >= kMostSeen) entry.scale(0.5F);
    entry.seen += weight;
    for (const auto& [token, probability] : next) entry.add(token, weight * probability);
  }
}

std::vector<Continuation> ContinuationTable::predict(std::span<const Token> context) const {
  std::vector<Continuation> all;
  for (const unsigned mask : kContexts) {
    const Entry* entry = find(context_key(context, mask));
    if (entry == nullptr) continue;
    const float total = entry->seen + kBackOffCount;
    for (Continuation& earlier : all) earlier.probability *= kBackOffCount / total;
    for (int i = 0; i < kTokensInEntry; ++i) {
      if (entry->counts[i] == 0) continue;
      auto same = std::ranges::find(all, entry->tokens[i], &Continuation::token);
      if (same == all.end()) same = all.insert(same, {entry->tokens[i], 0});
      same->probability += std::min(entry->counts[i], entry->seen) / total;
    }
  }
  return all;
}

void ContinuationTable::grow() {
  used_ = 0;
  for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
    if (entry.key != 0) find_or_add(entry.key) = entry;
  }
}

std::vector<uint8_t> ContinuationTable::serialise() const {
  const TableHeader header{.entries = uint32_t(used_)};
  std::vector<uint8_t> bytes(sizeof header + used_ * sizeof(Entry));
  std::memcpy(bytes.data(), &header, sizeof header);
  uint8_t* out = bytes.data() + sizeof header;
  for (const Entry& entry : entries_) {
    if (entry.key != 0) std::memcpy(std::exchange(out, out + sizeof entry), &entry, sizeof entry);
  }
  return bytes;
}

std::optional<ContinuationTable> ContinuationTable::parse(Bytes bytes, int vocabulary,
                                                          size_t most_bytes) {
  TableHeader header;
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes = bytes.subspan(sizeof header);
  if (header != TableHeader{.entries = header.entries} ||
      bytes.size() != header.entries * sizeof(Entry)) {
    return std::nullopt;
  }
  ContinuationTable table;
  while (table.bytes() < 2 * bytes.size() && 2 * table.bytes() <= most_bytes) table.grow();
  for (Entry entry; !bytes.empty(); bytes = bytes.subspan(sizeof entry)) {
    std::memcpy(&entry, bytes.data(), sizeof entry);
    if (!entry.is_valid(vocabulary)) return std::nullopt;
    table.find_or_add(entry.key) = entry;
  }
  table.is_cut_ =
      table.entries_.size() < 2 * size_t{header.entries} && table.used_ < header.entries;
  return table;
}

}  // namespace puna
