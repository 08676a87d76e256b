#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/models/merge_table.h"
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
    bool takes_bytes = false;  // words come as bytes, and the tokens spell them in GPT-2's alphabet
  };
  class Encoder;

  Bpe() = default;
  Bpe(StringMap vocabulary, Options options, size_t expected_merges);

  // False if the vocabulary lacks either token or the two joined.
  bool add_merge(std::string_view left, std::string_view right, uint32_t rank);

  Token find(std::string_view spelling) const { return vocabulary_.find(spelling); }
  const Options& options() const { return options_; }
  // Whether the vocabulary has the byte's character of GPT-2's alphabet.
  bool has_byte_level_token(uint8_t byte) const { return byte_level_tokens_[byte] != kNoToken; }

  // A word can be cut into parts wherever no merge joins the characters on either side. The parts
  // suit a cache where words do not: to SentencePiece the whole text is one word, and to a
  // byte-level BPE a clause of Chinese is.
  bool cuts_words() const { return !joined_.empty(); }
  // Given the place of a cut in bounds[0], writes the next ones after it, and returns the number
  // of parts between them. The end of the word is the last cut.
  size_t cut(std::string_view word, std::span<size_t> bounds) const;

 private:
  void note_joined(std::string_view left, std::string_view right);
  void note_joint_rank(std::string_view left, std::string_view right, uint32_t rank);
  size_t are_joined(uint64_t left, uint64_t right) const;
  template <class MayCut>
  size_t cut_where(std::string_view word, std::span<size_t> bounds, MayCut may_cut) const;

  StringMap vocabulary_;
  Options options_;
  std::array<Token, 256> byte_tokens_{};
  std::array<Token, 256> byte_level_tokens_{};
  MergeTable merges_;
  // Byte-level only. For each two bytes, the lowest rank of a merge whose tokens meet in them.
  std::vector<uint32_t> joint_ranks_;
  // A bit for the hash of each pair of characters that meet in a merge. Empty if no cut is safe.
  std::vector<uint64_t> joined_;
  // Unless each byte has a token, unknown characters may fuse, so only a space mark begins a part.
  bool has_all_bytes_ = false;
};

// Encodes the words of one text.
class Bpe::Encoder {
 public:
  // No merge makes a token that `forbidden` flags; it may be null. Ids are appended to `out`.
  Encoder(const Bpe& model, const std::vector<bool>* forbidden, std::vector<Token>& out)
      : model_(model), forbidden_(forbidden), out_(out) {}

  // With `ignore_merges`, adds a word that is in the vocabulary. Returns whether it did.
  bool add_whole(std::string_view word);
  void add_merged(std::string_view word);
  // Whether each of these bytes starts as a token of its own, as cutting them requires.
  bool keeps_all(std::string_view bytes) const;
  // The characters that had no token, and so gave no id.
  const std::string& left_out() const { return left_out_; }

 private:
  bool is_allowed(Token token) const {
    return token != kNoToken && !(forbidden_ != nullptr && (*forbidden_)[size_t(token)]);
  }
  std::string_view spelled(std::string_view word);
  void add_bytes(std::string_view word);
  void add_characters(std::string_view word);
  void merge_from(size_t first);
  size_t merge_by_scan(std::span<Token> symbols) const;
  size_t merge_by_heap(std::span<Token> symbols) const;

  const Bpe& model_;
  const std::vector<bool>* forbidden_;
  std::vector<Token>& out_;
  std::string left_out_;
  std::string spelling_;
};

}  // namespace puna
