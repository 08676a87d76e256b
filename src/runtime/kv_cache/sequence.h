#pragma once

#include "base/token.h"
#include "runtime/kv_cache/page_tables.h"

namespace puna {

// The tokens computed so far, with their KV cache and recurrent state. A copy is cheap and
// independent, since pages are copied on write.
class Sequence {
 public:
  explicit Sequence(PagePool& pool) : pages_(pool) {}
  Sequence(std::span<const Token> tokens, const PageTables& pages)
      : tokens_(tokens.begin(), tokens.end()), pages_(pages) {}

  int size() const { return int(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  const PageTables& pages() const { return pages_; }

  // Allocates cells for `tokens`. The caller computes them, and then calls `slide_windows`.
  void append(std::span<const Token> tokens);
  void slide_windows() { pages_.slide_windows(); }

  // Rewinds to at most `size` tokens, or to the start if the state cannot be rewound that far.
  void rewind(int size);
  // Drops the tokens after `size`. The windows must not have slid since they were appended, and the
  // caller restores the recurrent state.
  void take_back(int size);
  void restore_state(PageTables& earlier) { pages_.restore_state(earlier); }

  int prefix_size = 0;                // how many of the first tokens are an encoder's
  int position_offset = 0;            // the next token's position, minus its index
  bool is_long = false;               // the TokenInput::is_long of all its tokens
  std::vector<float> adapter_scales;  // the TokenInput::adapter_scales of all its tokens

 private:
  std::vector<Token> tokens_;
  PageTables pages_;
};

}  // namespace puna
