#pragma once

#include "base/token.h"
#include "runtime/kv_cache/page_tables.h"

namespace puna {

// The tokens that have been computed, and their state. A copy is cheap, and goes its own way.
class Sequence {
 public:
  explicit Sequence(PagePool& pool) : pages_(pool) {}
  Sequence(std::span<const Token> tokens, const PageTables& pages)
      : tokens_(tokens.begin(), tokens.end()), pages_(pages) {}

  int size() const { return int(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  const PageTables& pages() const { return pages_; }

  // The caller computes the new cells, and then slides the windows.
  void append(std::span<const Token> tokens);
  void slide_windows() { pages_.slide_windows(); }

  // Goes back to at most `size` tokens. Where the state cannot stop there, it goes to the start.
  void rewind(int size);
  // The same before the windows have slid, but the caller sees to the recurrent state.
  void take_back(int size);
  void restore_state(PageTables& earlier) { pages_.restore_state(earlier); }

  int prefix_size = 0;                // how many of the first tokens are an encoder's
  int position_offset = 0;            // of the next token, from its place in the sequence
  bool is_long = false;               // as TokenInput::is_long was for all its tokens
  std::vector<float> adapter_scales;  // the same, for TokenInput::adapter_scales

 private:
  std::vector<Token> tokens_;
  PageTables pages_;
};

}  // namespace puna
