#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/string_map.h"

namespace puna {

inline constexpr Token kNoToken = StringMap::kAbsent;

// BPE (byte-pair encoding): a word starts as one token for each character, and neighbours merge in
// order of rank, leftmost first. SentencePiece's BPE is the same, with ranks taken from scores.
class Bpe {
 public:
  struct Options {
    Token unknown = kNoToken;    // without it, a character that has no token is left out
    bool fuse_unknown = false;   // one `unknown` for a run of such characters
    bool byte_fallback = false;  // such a character becomes tokens like <0x0A>
    bool ignore_merges = false;  // a word that is in the vocabulary is that token
  };
  class Encoder;

  Bpe() = default;
  Bpe(StringMap vocabulary, Options options, size_t expected_merges);

  // False if the vocabulary lacks either token or the two joined.
  bool add_merge(std::string_view left, std::string_view right, uint32_t rank);

  Token find(std::string_view spelling) const { return vocabulary_.find(spelling); }
  const Options& options() const { return options_; }

 private:
  struct Merge {
    Token left = kNoToken;
    Token right = kNoToken;
    Token result = kNoToken;  // none in an empty slot
    uint32_t rank = 0;
  };

  size_t locate(Token left, Token right) const;

  StringMap vocabulary_;
  Options options_;
  std::array<Token, 256> byte_tokens_{};
  std::vector<Merge> merges_;  // a hash table: a power of two, at most three quarters full
  size_t merge_count_ = 0;
  // True if no merge joins other text to a following space mark, so that words may be cut there.
  // That lets the word cache work for SentencePiece, where the whole text is one word.
  bool cuts_at_space_marks_ = false;
};

// Encodes the words of one text, and remembers those that it has seen.
class Bpe::Encoder {
 public:
  // No merge makes a token that `forbidden` flags; it may be null. Ids are appended to `out`.
  Encoder(const Bpe& model, const std::vector<bool>* forbidden, std::vector<Token>& out)
      : model_(model), forbidden_(forbidden), out_(out) {}

  void add_word(std::string_view word);
  // The characters that had no token, and so gave no id.
  const std::string& left_out() const { return left_out_; }

 private:
  struct Symbol {
    Token token;  // none once merged into the symbol before it
    int32_t previous;
    int32_t next;
  };
  struct Output {
    size_t begin;
    size_t size;
  };

  bool is_allowed(Token token) const {
    return token != kNoToken && !(forbidden_ != nullptr && (*forbidden_)[size_t(token)]);
  }
  void add_part(std::string_view part);
  void start_symbols(std::string_view part);
  const Merge* merge_at(int32_t position) const;
  void merge_symbols();

  const Bpe& model_;
  const std::vector<bool>* forbidden_;
  std::vector<Token>& out_;
  std::string left_out_;
  StringMap seen_;  // to an index of `outputs_`
  std::vector<Output> outputs_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> queue_;  // a heap of ranks and positions
};

}  // namespace puna
