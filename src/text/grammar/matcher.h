#pragma once

#include <memory>

#include "text/grammar/byte_set.h"
#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

namespace puna {

enum class State : uint32_t;

// Constrained decoding: follows one reply through a grammar, and gives the mask of allowed tokens.
// Every token that it allows can lead to a whole match. Past its work budget, any function throws a
// Refusal.
class Matcher {
 public:
  // Throws if the grammar matches nothing. `tokens` must outlive it.
  Matcher(Grammar grammar, const TokenTrie& tokens);
  // A copy is independent, and may be used on another thread.
  Matcher(const Matcher& other);
  Matcher(Matcher&& other) noexcept;
  Matcher& operator=(Matcher other) noexcept;
  ~Matcher();

  // A bit for each token that may come next; valid until the next call. A control token is allowed
  // only through Grammar::token, and an end token exactly when the text so far matches.
  std::span<const uint32_t> mask();
  // Advances by one token. Returns false, and changes nothing, if the token is not allowed. An end
  // token never changes the state.
  bool take(Token token);
  // The same for raw bytes, such as an assistant prefill.
  bool take(std::string_view bytes);
  bool is_match() const;
  // About the memory that it takes, apart from the masks that it has cached.
  size_t bytes() const;

  // For looking ahead and rolling back.
  const TokenTrie& tokens() const;
  ByteSet next_bytes();  // may include bytes that lead to no match
  State state() const;
  void go_back(State earlier);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace puna
