#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/os/memory.h"
#include "base/token.h"

namespace puna {

struct Continuation {
  Token token;
  float probability;
};

// An n-gram model of what a model says, learned from its logits: for each recent context of up to
// four tokens, the tokens that were likely after it. When it is full, rare contexts make way.
class ContinuationTable {
 public:
  static constexpr size_t kLeastBytes = size_t{16} << 10;

  // `next` are the model's likeliest tokens after `context`, and their probabilities add up to 1.
  // `weight` is how many observations this counts for.
  void learn(std::span<const Token> context, std::span<const Continuation> next, float weight = 1);
  // The tokens that may follow, in no order. What their probabilities lack of 1 is for all others.
  std::vector<Continuation> predict(std::span<const Token> context) const;

  size_t bytes() const { return entries_.size() * sizeof(Entry); }
  bool is_crowded() const { return 2 * used_ > entries_.size(); }
  // Whether `parse` left entries out for want of room.
  bool is_cut() const { return is_cut_; }
  // Doubles `bytes`.
  void grow();

  // docs/dev/prefix-cache.md has the format.
  std::vector<uint8_t> serialise() const;
  // Empty unless `bytes` are a whole table of this version, with all tokens below `vocabulary`. The
  // result takes at most `most_bytes`, or else kLeastBytes.
  static std::optional<ContinuationTable> parse(Bytes bytes, int vocabulary, size_t most_bytes);

 private:
  static constexpr int kTokensInEntry = 7;  // so that an entry is 64 bytes
  static constexpr size_t kWays = 4;        // the entries that a key may be stored in

  struct Entry {
    uint32_t key = 0;  // a hash of the context; 0 if the entry is free
    float seen = 0;    // how often the context was
    std::array<Token, kTokensInEntry> tokens = {};
    std::array<float, kTokensInEntry> counts = {};  // 0 for no token

    void add(Token token, float count);
    void scale(float factor);
    bool is_valid(int vocabulary) const;
  };
  static_assert(sizeof(Entry) == 64);

  size_t first_way(uint32_t key) const { return key * kWays % entries_.size(); }
  const Entry* find(uint32_t key) const;
  Entry& find_or_add(uint32_t key);

  std::vector<Entry> entries_ = std::vector<Entry>(kLeastBytes / sizeof(Entry));
  size_t used_ = 0;
  bool is_cut_ = false;
};

}  // namespace puna
