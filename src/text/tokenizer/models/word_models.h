#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/models/bpe.h"

// WordPiece and Unigram, which cut a word by looking up its prefixes. In `encode`, `forbidden`
// flags the tokens that must not match, and may be null. Ids are appended to `out`.

namespace puna {

// Tokens by their spelling, a byte at a time.
class SpellingTrie {
 public:
  using Node = int32_t;
  static constexpr Node kRoot = 0;

  explicit SpellingTrie(size_t expected_tokens = 0);

  void add(std::string_view spelling, Token id);
  Token find(std::string_view spelling) const;
  // Negative if no token begins with `text`.
  Node walk(std::string_view text) const;

  // Calls `visit(size, id)` for each token that `text` begins with after `node`, shortest first.
  template <class Visit>
  void each_prefix(Node node, std::string_view text, const std::vector<bool>* forbidden,
                   Visit visit) const {
    for (size_t i = 0; i < text.size() && node >= 0; ++i) {
      node = child(node, text[i]);
      const Token id = node < 0 ? kNoToken : nodes_[size_t(node)].token;
      if (id != kNoToken && !(forbidden != nullptr && (*forbidden)[size_t(id)])) visit(i + 1, id);
    }
  }

 private:
  // Most nodes have one child, which was added right after them, and so needs no edge.
  struct Entry {
    Token token = kNoToken;
    int16_t next_byte = -1;  // the byte that leads to the next node, if that is a child
    bool has_edges = false;
  };

  // An edge is its parent, its byte and its child in one number. It is 0 in an empty slot.
  static constexpr int kNodeBits = 28;
  static uint64_t key_of(Node parent, char byte) { return uint64_t(parent) << 8 | uint8_t(byte); }

  size_t locate(uint64_t key) const {
    const size_t mask = edges_.size() - 1;
    size_t i = (key * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (edges_[i] != 0 && edges_[i] >> kNodeBits != key) i = (i + 1) & mask;
    return i;
  }
  // Negative if there is none.
  Node child(Node parent, char byte) const {
    const Entry& entry = nodes_[size_t(parent)];
    if (entry.next_byte == uint8_t(byte)) return parent + 1;
    if (!entry.has_edges) return -1;
    const uint64_t edge = edges_[locate(key_of(parent, byte))];
    return edge != 0 ? Node(edge & ((1 << kNodeBits) - 1)) : -1;
  }
  Node add_child(Node parent, char byte);

  std::vector<uint64_t> edges_;  // a hash table: a power of two, at most half full
  size_t edge_count_ = 0;
  std::vector<Entry> nodes_ = std::vector<Entry>(1);
};

// Greedy longest match: BERT's WordPiece, and RWKV's World tokenizer.
struct LongestMatch {
  SpellingTrie vocabulary{0};
  Token unknown = kNoToken;  // stands for a whole word; without it, such a word is an error
  std::string continuation;  // begins the spelling of every token but a word's first
  size_t max_word_characters = SIZE_MAX;

  Token find(std::string_view spelling) const { return vocabulary.find(spelling); }
  void encode(std::string_view word, const std::vector<bool>* forbidden,
              std::vector<Token>& out) const;
};

// SentencePiece's Unigram: the tokens whose scores have the highest sum.
class Unigram {
 public:
  Unigram(SpellingTrie vocabulary, std::vector<double> scores, Token unknown, bool byte_fallback);

  Token find(std::string_view spelling) const { return vocabulary_.find(spelling); }
  bool has_byte_fallback() const { return byte_fallback_; }
  void encode(std::string_view word, const std::vector<bool>* forbidden,
              std::vector<Token>& out) const;

 private:
  void add_unknown(std::string_view text, std::vector<Token>& out) const;

  SpellingTrie vocabulary_;
  std::vector<double> scores_;
  Token unknown_;
  double unknown_score_ = 0;
  bool byte_fallback_;
};

}  // namespace puna
