#pragma once

#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/bpe.h"

// WordPiece and Unigram, which cut a word by looking up its prefixes. In `encode`, `forbidden`
// flags the tokens that must not match, and may be null. Ids are appended to `out`.

namespace puna {

// Tokens by their spelling, a byte at a time.
class SpellingTrie {
 public:
  using Node = int32_t;
  static constexpr Node kRoot = 0;

  void add(std::string_view spelling, Token id);
  Token find(std::string_view spelling) const;
  // Negative if no token begins with `text`.
  Node walk(std::string_view text) const;

  // Calls `visit(size, id)` for each token that `text` begins with after `node`, shortest first.
  template <class Visit>
  void each_prefix(Node node, std::string_view text, const std::vector<bool>* forbidden,
                   Visit visit) const {
    for (size_t i = 0; i < text.size() && node >= 0; ++i) {
      node = edges_.find(Edge(node, text[i]));
      const Token id = node < 0 ? kNoToken : tokens_[size_t(node)];
      if (id != kNoToken && !(forbidden != nullptr && (*forbidden)[size_t(id)])) visit(i + 1, id);
    }
  }

 private:
  struct Edge {
    Edge(Node from, char byte) {
      std::memcpy(key.data(), &from, sizeof from);
      key.back() = byte;
    }
    operator std::string_view() const { return {key.data(), key.size()}; }

    std::array<char, sizeof(Node) + 1> key;
  };

  StringMap edges_;
  std::vector<Token> tokens_{kNoToken};  // for each node
};

// Greedy longest match: BERT's WordPiece, and RWKV's World tokenizer.
struct LongestMatch {
  SpellingTrie vocabulary;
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
