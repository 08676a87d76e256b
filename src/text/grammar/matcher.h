#pragma once

#include <memory>

#include "text/grammar/byte_set.h"
#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

namespace puna {

enum class State : uint32_t;

// Follows one text through a grammar. Every token that it allows can lead to a whole match. Past
// its work budget, any function throws a Refusal.
class Matcher {
 public:
  // Throws if the grammar matches nothing. `tokens` must outlive it.
  Matcher(Grammar grammar, const TokenTrie& tokens);
  // A copy goes its own way, and may be used on another thread.
  Matcher(const Matcher& other);
  Matcher(Matcher&& other) noexcept;
  Matcher& operator=(Matcher other) noexcept;
  ~Matcher();

  // A bit for each token that may come next, until the next call. A control token has it only
  // through Grammar::token, and an end token exactly when the text so far matches.
  std::span<const uint32_t> mask();
  // False, and no change, if the token may not come next. An end token changes nothing.
  bool take(Token token);
  // The same for bytes that came as no token, such as the start of a reply that a prompt gives.
  bool take(std::string_view bytes);
  bool is_match() const;

  // For looking ahead.
  const TokenTrie& tokens() const;
  ByteSet next_bytes();  // and perhaps a few that lead nowhere
  State state() const;
  void go_back(State earlier);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace puna
