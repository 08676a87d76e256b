#include "text/grammar/token_trie.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/grammar/code_ranges.h"

namespace puna {
namespace {

// Longer tokens are few, and share one slice.
constexpr int kLongestOwnSlice = 32;

// Whether these bytes, which are no whole character, start a plain one.
bool starts_plain_character(std::string_view bytes) {
  for (const char* filler : {"\x80\x80\x80", "\xbf\xbf\xbf"}) {
    const Character whole = first_character(std::string(bytes) + filler);
    if (whole.size > bytes.size() && holds(plain_characters(), whole.code)) return true;
  }
  return false;
}

uint8_t plain_length_of(std::string_view text) {
  uint8_t length = 0;
  for (; !text.empty() && length < TokenTrie::kNotPlain; ++length) {
    const Character next = first_character(text);
    if (next.code < 0 && starts_plain_character(text)) return length + 1;
    if (!holds(plain_characters(), next.code)) return TokenTrie::kNotPlain;
    text.remove_prefix(next.size);
  }
  return length;
}

}  // namespace

const CodeRanges& plain_characters() {
  static const CodeRanges ranges =
      complement_of({{0, 0x1f}, {'"', '"'}, {'\\', '\\'}, {0x7f, 0x7f}, {0x2028, 0x2029}});
  return ranges;
}

struct TokenTrie::Piece {
  std::string_view bytes;
  Token id;
  uint8_t plain_length;
};

TokenTrie::TokenTrie(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), text_tokens_(size_t(tokenizer.size() + 31) / 32 + 1) {
  std::vector<Piece> pieces;
  for (Token id = 0; id < tokenizer.size(); ++id) {
    const std::string_view bytes = tokenizer.piece(id);
    if (bytes.empty() || tokenizer.is_control(id) || is_end(id)) continue;
    pieces.push_back({bytes, id, plain_length_of(bytes)});
    set_bit(text_tokens_, id, true);
    longest_piece_ = std::max(longest_piece_, uint32_t(bytes.size()));
  }
  add_slices(pieces);
  std::sort(pieces.begin(), pieces.end(),
            [](const Piece& a, const Piece& b) { return a.bytes < b.bytes; });
  add_nodes(pieces);
}

void TokenTrie::add_nodes(const std::vector<Piece>& sorted) {
  struct Subtree {
    Node root;
    uint32_t first, end, depth;  // its pieces, which share `depth` bytes
  };
  const auto no_token = Token((text_tokens_.size() - 1) * 32);
  std::vector<Subtree> subtrees = {{{.token = no_token}, 0, uint32_t(sorted.size()), 0}};
  for (size_t at = 0; at < subtrees.size(); ++at) {
    auto [node, next, end, depth] = subtrees[at];
    for (; next < end && sorted[next].bytes.size() == depth; ++next) {
      if (node.token == no_token) {
        node.token = sorted[next].id;
      } else {
        twins_.emplace_back(sorted[next].id, node.token);
      }
    }
    node.first_child = uint32_t(subtrees.size());
    for (; next < end; ++node.children) {
      const uint32_t first = next;
      Node child = {.token = no_token, .byte = uint8_t(sorted[first].bytes[depth])};
      for (; next < end && uint8_t(sorted[next].bytes[depth]) == child.byte; ++next) {
        child.plain_length = std::max(child.plain_length, sorted[next].plain_length);
      }
      subtrees.push_back({child, first, next, depth + 1});
    }
    std::sort(subtrees.begin() + node.first_child, subtrees.end(),
              [](const Subtree& a, const Subtree& b) {
                return a.root.plain_length > b.root.plain_length;
              });
    nodes_.push_back(node);
  }
}

void TokenTrie::add_slices(const std::vector<Piece>& pieces) {
  uint8_t longest = 0;
  for (const Piece& piece : pieces) {
    if (piece.plain_length != kNotPlain) longest = std::max(longest, piece.plain_length);
  }
  for (uint8_t length = 0; length <= longest; ++length) {
    if (length > kLongestOwnSlice) length = longest;
    TokenBits tokens(text_tokens_.size());
    for (const Piece& piece : pieces) set_bit(tokens, piece.id, piece.plain_length <= length);
    slices_.push_back({length, std::move(tokens)});
  }
}

const TokenTrie::Slice& TokenTrie::largest_slice_within(uint32_t length) const {
  if (length >= slices_.back().length) return slices_.back();
  return slices_[std::min<size_t>(length, kLongestOwnSlice)];
}

std::optional<Token> TokenTrie::longest_start_of(std::string_view text) const {
  std::optional<Token> longest;
  const Node* node = nodes_.data();
  for (const char byte : text) {
    const std::span children = std::span(nodes_).subspan(node->first_child, node->children);
    const auto child = std::ranges::find(children, uint8_t(byte), &Node::byte);
    if (child == children.end()) break;
    node = &*child;
    if (node->token < tokenizer_.size()) longest = node->token;
  }
  return longest;
}

bool TokenTrie::is_end(Token id) const {
  const std::span<const Token> ends = tokenizer_.end_tokens();
  return std::find(ends.begin(), ends.end(), id) != ends.end();
}

bool TokenTrie::is_in(const TokenSet& set, Token id) const {
  if (set.is_negated) return has_bit(text_tokens_, id) && !holds(set.ids, id);
  return holds(set.ids, id) && !is_end(id);
}

bool TokenTrie::has_any_of(const TokenSet& set) const {
  for (const CodeRange range : set.is_negated ? complement_of(set.ids) : set.ids) {
    for (Token id = std::max(range.first, 0); id <= range.last && id < tokenizer_.size(); ++id) {
      if (is_in(set, id)) return true;
    }
  }
  return false;
}

}  // namespace puna
