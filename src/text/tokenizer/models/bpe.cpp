#include "text/tokenizer/models/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

constexpr int32_t kSpaceMarkCode = 0x2581;
constexpr int kJoinedBits = 20;
// For a word of up to this many symbols, a scan for the best merge beats a heap.
constexpr size_t kMaxScannedSymbols = 128;

size_t hash_of_neighbours(uint64_t left, uint64_t right) {
  return (left * 0x9E3779B97F4A7C15 + right * 0xC2B2AE3D27D4EB4F) >> (64 - kJoinedBits);
}

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// A merge's rank and position as one float that sorts by both. Floats, because every x86-64 has a
// vector minimum for them, and none for integers. The offset keeps it from being denormal.
float scan_key(uint32_t rank, size_t position) {
  return std::bit_cast<float>(uint32_t((1 << 23) + rank * kMaxScannedSymbols + position));
}

// Reads `count` keys, rounded up to a multiple of 8.
float lowest_key(const float* keys, size_t count) {
  using Four = float __attribute__((vector_size(16)));
  const auto lower = [](auto a, auto b) { return a < b ? a : b; };
  Four lowest = lower(load_bytes<Four>(keys), load_bytes<Four>(keys + 4));
  for (size_t i = 8; i < count; i += 8) {
    lowest = lower(lowest, lower(load_bytes<Four>(keys + i), load_bytes<Four>(keys + i + 4)));
  }
  return lower(lower(lowest[0], lowest[1]), lower(lowest[2], lowest[3]));
}

}  // namespace

Bpe::Bpe(StringMap vocabulary, Options options, size_t expected_merges)
    : vocabulary_(std::move(vocabulary)), options_(options), merges_(expected_merges) {
  for (size_t byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] = options.byte_fallback ? find(byte_token(uint8_t(byte))) : kNoToken;
    std::string spelling;
    append_byte_level(spelling, std::string(1, char(byte)));
    byte_level_tokens_[byte] = find(spelling);
  }
  if (options.takes_bytes) joint_ranks_.assign(1 << 16, MergeTable::kNoRank);
  has_all_bytes_ = std::ranges::count(byte_tokens_, kNoToken) == 0;
  // Without an unknown token a character may be dropped, and those around it could then merge.
  const bool cuts_at_marks = find(kSpaceMark) != kNoToken && options.unknown != kNoToken;
  if (options.takes_bytes || (!options.ignore_merges && (has_all_bytes_ || cuts_at_marks))) {
    joined_.resize((1 << kJoinedBits) / 64);
  }
}

bool Bpe::add_merge(std::string_view left, std::string_view right, uint32_t rank) {
  const Token left_id = find(left);
  const Token right_id = left_id != kNoToken ? find(right) : kNoToken;
  if (right_id == kNoToken) return false;
  const bool lie_together = left.data() + left.size() == right.data();
  const Token result = lie_together ? find({left.data(), left.size() + right.size()})
                                    : find(std::string(left).append(right));
  if (result == kNoToken) return false;
  merges_.set(left_id, right_id, {rank, result});

  // These tokens stand for other text than they spell, so their neighbours are not known.
  const auto is_stand_in = [&](std::string_view spelling, Token id) {
    return spelling.empty() || id == options_.unknown || byte_of_token(spelling);
  };
  if (!options_.takes_bytes && (is_stand_in(left, left_id) || is_stand_in(right, right_id))) {
    joined_.clear();
  }
  if (cuts_words()) note_joined(left, right);
  if (options_.takes_bytes) note_joint_rank(left, right, rank);
  return true;
}

void Bpe::note_joint_rank(std::string_view left, std::string_view right, uint32_t rank) {
  if (left.empty() || right.empty()) return;
  const auto byte_of = [](std::string_view letter) {
    if (letter.size() == 1) return uint8_t(letter[0]);
    std::string byte;
    append_from_byte_level(byte, letter);
    return uint8_t(byte[0]);
  };
  const size_t last_size = left.size() > 1 && is_continuation(left.back()) ? 2 : 1;
  uint32_t& lowest = joint_ranks_[byte_of(left.substr(left.size() - last_size)) << 8 |
                                  byte_of(right.substr(0, character_at(right, 0).size))];
  lowest = std::min(lowest, rank);
}

void Bpe::note_joined(std::string_view left, std::string_view right) {
  size_t bit = 0;
  if (options_.takes_bytes) {
    // Bytes are cut only before the lead byte of a character, which is spelled U+00C2 to U+00F4.
    if (left.empty() || !right.starts_with('\xC3')) return;
    std::string before;
    std::string after;
    append_from_byte_level(before, left);
    append_from_byte_level(after, right);
    // Each side counts with as much as it has of the character at the joint.
    size_t begin = before.size() - 1;
    while (begin > 0 && before.size() - begin < 4 && is_continuation(before[begin])) --begin;
    const size_t size = std::clamp(std::countl_one(uint8_t(after[0])), 1, 4);
    bit = hash_of_neighbours(load_up_to_8(std::string_view(before).substr(begin)),
                             load_up_to_8(std::string_view(after).substr(0, size)));
  } else {
    bit = hash_of_neighbours(last_character(left).code, character_at(right, 0).code);
  }
  joined_[bit / 64] |= uint64_t{1} << bit % 64;
}

// 1 or 0.
inline size_t Bpe::are_joined(uint64_t left, uint64_t right) const {
  const size_t bit = hash_of_neighbours(left, right);
  return joined_[bit / 64] >> bit % 64 & 1;
}

// `may_cut(at, before, after)` gives 1 or 0 for the place between two characters.
template <class MayCut>
size_t Bpe::cut_where(std::string_view word, std::span<size_t> bounds, MayCut may_cut) const {
  size_t count = 0;
  Character previous = character_at(word, bounds[0]);
  for (size_t at = bounds[0] + previous.size; at < word.size(); at += previous.size) {
    const Character next = character_at(word, at);
    bounds[count + 1] = at;
    count += may_cut(at, previous, next);
    if (count + 1 == bounds.size()) return count;
    previous = next;
  }
  bounds[++count] = word.size();
  return count;
}

size_t Bpe::cut(std::string_view word, std::span<size_t> bounds) const {
  if (!options_.takes_bytes) {
    return cut_where(word, bounds, [&](size_t /*at*/, Character before, Character after) {
      const size_t may_begin = has_all_bytes_ || after.code == kSpaceMarkCode;
      return may_begin & ~are_joined(before.code, after.code);
    });
  }
  // A merge may have any end of the one character, and any start of the other.
  return cut_where(word, bounds, [&](size_t at, Character before, Character after) -> size_t {
    if (before.code < 0 || after.code < 0x80) return 0;
    const uint64_t right = load_up_to_8({&word[at], after.size});
    size_t joined = 0;
    uint64_t left = 0;
    for (size_t back = 1; back <= before.size; ++back) {
      left = left << 8 | uint8_t(word[at - back]);
      for (size_t size = 1; size <= after.size; ++size) {
        joined |= are_joined(left, right & ((uint64_t{1} << 8 * size) - 1));
      }
    }
    return joined ^ 1;
  });
}

// As the vocabulary would spell `word`. It is valid until the next call.
std::string_view Bpe::Encoder::spelled(std::string_view word) {
  if (!model_.options_.takes_bytes) return word;
  spelling_.clear();
  append_byte_level(spelling_, word);
  return spelling_;
}

bool Bpe::Encoder::add_whole(std::string_view word) {
  const Token whole = model_.options_.ignore_merges ? model_.find(spelled(word)) : kNoToken;
  if (is_allowed(whole)) out_.push_back(whole);
  return is_allowed(whole);
}

bool Bpe::Encoder::keeps_all(std::string_view bytes) const {
  return std::ranges::all_of(
      bytes, [&](uint8_t byte) { return is_allowed(model_.byte_level_tokens_[byte]); });
}

void Bpe::Encoder::add_merged(std::string_view word) {
  const size_t first = out_.size();
  if (model_.options_.takes_bytes && keeps_all(word)) {
    add_bytes(word);
  } else {
    add_characters(spelled(word));
  }
  merge_from(first);
}

// Adds a token for each byte, but one for two bytes whose merge outranks every merge at the joints
// on either side. Nothing can come before such a merge or take its bytes, so the result is the
// same, and these look-ups overlap, where those of `merge_from` wait for each other.
void Bpe::Encoder::add_bytes(std::string_view word) {
  const auto token_at = [&](size_t i) { return model_.byte_level_tokens_[uint8_t(word[i])]; };
  const auto rank_after = [&](size_t i) {
    return i + 1 < word.size() ? model_.joint_ranks_[uint8_t(word[i]) << 8 | uint8_t(word[i + 1])]
                               : MergeTable::kNoRank;
  };
  uint32_t before = MergeTable::kNoRank;
  for (size_t i = 0; i < word.size(); ++i) {
    Token token = token_at(i);
    if (const uint32_t rival = std::min(before, rank_after(i + 1)); rank_after(i) < rival) {
      const auto [rank, result] = model_.merges_.find(token, token_at(i + 1));
      if (rank < rival && is_allowed(result)) {
        token = result;
        ++i;
      }
    }
    out_.push_back(token);
    before = rank_after(i);
  }
}

void Bpe::Encoder::add_characters(std::string_view word) {
  const auto byte_token_of = [&](char byte) { return model_.byte_tokens_[uint8_t(byte)]; };
  const auto has_byte_token = [&](char byte) { return byte_token_of(byte) != kNoToken; };
  const Options& options = model_.options_;

  // As in the `tokenizers` library, an unknown token waits until after any byte tokens that follow.
  bool unknown_waits = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, character_at(word, 0).size);
    word.remove_prefix(character.size());
    const Token token = model_.find(character);
    if (!is_allowed(token) && std::all_of(character.begin(), character.end(), has_byte_token)) {
      for (const char byte : character) out_.push_back(byte_token_of(byte));
    } else if (token != kNoToken) {
      if (std::exchange(unknown_waits, false)) out_.push_back(options.unknown);
      out_.push_back(token);
    } else if (options.unknown != kNoToken) {
      if (std::exchange(unknown_waits, true) && !options.fuse_unknown) {
        out_.push_back(options.unknown);
      }
    } else {
      left_out_ += character;
    }
  }
  if (unknown_waits) out_.push_back(options.unknown);
}

// Merges the symbols at the end of the output in place.
void Bpe::Encoder::merge_from(size_t first) {
  const std::span<Token> symbols = std::span(out_).subspan(first);
  if (symbols.size() < 2) return;
  out_.resize(first + (symbols.size() <= kMaxScannedSymbols ? merge_by_scan(symbols)
                                                            : merge_by_heap(symbols)));
}

// Both ways of merging leave the tokens at the start of `symbols`, and return their number.
size_t Bpe::Encoder::merge_by_scan(std::span<Token> symbols) const {
  const size_t size = symbols.size();
  const float none = scan_key(MergeTable::kNoRank, 0);
  // For each symbol, its merge with the next one, and its neighbours. `size` stands for none.
  std::array<float, kMaxScannedSymbols + 8> keys;
  std::array<Token, kMaxScannedSymbols> results;
  std::array<uint8_t, kMaxScannedSymbols + 1> previous;
  std::array<uint8_t, kMaxScannedSymbols> next;
  const auto look_up = [&](size_t left, size_t right) {
    const auto [rank, result] = model_.merges_.find(symbols[left], symbols[right]);
    keys[left] = scan_key(rank, left);
    results[left] = result;
  };
  for (size_t i = 0; i + 1 < size; ++i) {
    look_up(i, i + 1);
    previous[i + 1] = uint8_t(i);
    next[i] = uint8_t(i + 1);
  }
  next[size - 1] = uint8_t(size);
  std::fill_n(&keys[size - 1], 8, none);

  for (float best; (best = lowest_key(keys.data(), size - 1)) < none;) {
    const size_t left = std::bit_cast<uint32_t>(best) % kMaxScannedSymbols;
    keys[left] = none;
    if (!is_allowed(results[left])) continue;
    symbols[left] = results[left];
    keys[next[left]] = none;
    const size_t right = next[left] = next[next[left]];
    previous[right] = uint8_t(left);
    if (left > 0) look_up(previous[left], left);
    if (right < size) look_up(left, right);
  }
  size_t count = 0;
  for (size_t i = 0; i < size; i = next[i]) symbols[count++] = symbols[i];
  return count;
}

size_t Bpe::Encoder::merge_by_heap(std::span<Token> symbols) const {
  if (symbols.size() >= INT32_MAX) fail("the text has a word that is over the limit of 2 GiB");
  const auto size = uint32_t(symbols.size());
  struct Links {
    uint32_t previous;
    uint32_t next;
  };
  std::vector<Links> links(size + 1);
  for (uint32_t i = 0; i < size; ++i) links[i] = {i - 1, i + 1};
  // A symbol is kNoToken once it has merged into the one before it.
  const auto merge_at = [&](uint32_t left) {
    const bool has_pair = left < size && symbols[left] != kNoToken && links[left].next < size;
    return has_pair ? model_.merges_.find(symbols[left], symbols[links[left].next])
                    : MergeTable::Merge{MergeTable::kNoRank, kNoToken};
  };
  std::vector<uint64_t> queue;  // a heap of ranks and positions
  const auto enqueue = [&](uint32_t left) {
    const auto [rank, result] = merge_at(left);
    if (rank == MergeTable::kNoRank || !is_allowed(result)) return;
    queue.push_back(uint64_t(rank) << 32 | left);
    std::push_heap(queue.begin(), queue.end(), std::greater());
  };
  for (uint32_t i = 0; i < size; ++i) enqueue(i);

  while (!queue.empty()) {
    std::pop_heap(queue.begin(), queue.end(), std::greater());
    const auto left = uint32_t(queue.back());
    const auto queued_rank = uint32_t(queue.back() >> 32);
    queue.pop_back();
    const auto [rank, result] = merge_at(left);
    if (rank != queued_rank || !is_allowed(result)) continue;  // its symbols have changed since

    const uint32_t right = links[left].next;
    symbols[left] = result;
    symbols[right] = kNoToken;
    links[left].next = links[right].next;
    links[links[left].next].previous = left;
    enqueue(links[left].previous);
    enqueue(left);
  }
  return size_t(std::remove(symbols.begin(), symbols.end(), kNoToken) - symbols.begin());
}

}  // namespace puna
