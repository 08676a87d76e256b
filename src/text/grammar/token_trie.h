#pragma once

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// A bit for each token, and then a spare word.
using TokenBits = std::vector<uint32_t>;

inline bool has_bit(const TokenBits& bits, Token id) { return bits[id / 32] >> id % 32 & 1; }

inline void set_bit(TokenBits& bits, Token id, bool value) {
  bits[id / 32] = (bits[id / 32] & ~(1u << id % 32)) | uint32_t{value} << id % 32;
}

// The characters that most tokens are made of, and that JSON strings and most free text admit.
const CodeRanges& plain_characters();

// The vocabulary as a byte trie, for computing token masks. Built once for a model; thread-safe.
class TokenTrie {
 public:
  static constexpr uint8_t kNotPlain = 255;

  // Nodes are in breadth-first order. Siblings are together, by falling `plain_length`.
  struct Node {
    uint32_t first_child;
    Token token;  // if no token ends here, an id in the spare word
    uint16_t children;
    uint8_t byte;
    // The most characters in any token from here down, or kNotPlain unless all are plain.
    uint8_t plain_length;
  };

  // All tokens of up to `length` plain characters. The last character may be cut short.
  struct Slice {
    uint8_t length;
    TokenBits tokens;
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  std::span<const Node> nodes() const { return nodes_; }
  // Tokens with the same bytes as another: pairs of such a token and the one that the trie holds.
  std::span<const std::pair<Token, Token>> twins() const { return twins_; }
  const Slice& largest_slice_within(uint32_t length) const;
  uint32_t longest_piece() const { return longest_piece_; }
  // The tokens that stand for text: all but control, end and empty tokens.
  const TokenBits& text_tokens() const { return text_tokens_; }

  // The longest token that `text` starts with.
  std::optional<Token> longest_start_of(std::string_view text) const;
  bool is_end(Token id) const;
  bool is_in(const TokenSet& set, Token id) const;
  bool has_any_of(const TokenSet& set) const;

 private:
  struct Piece;
  void add_nodes(const std::vector<Piece>& sorted);
  void add_slices(const std::vector<Piece>& pieces);

  Tokenizer tokenizer_;
  std::vector<Node> nodes_;
  std::vector<std::pair<Token, Token>> twins_;
  std::vector<Slice> slices_;
  TokenBits text_tokens_;
  uint32_t longest_piece_ = 0;
};

}  // namespace puna
