#include "text/grammar/matcher.h"

#include "text/grammar/masks.h"

namespace puna {

struct Matcher::Parts {
  Parts(Grammar grammar, const TokenTrie& trie)
      : tokens(&trie), parser(std::move(grammar), trie), masks(parser, trie) {}

  void renew_budget(const char* task) { parser.expressions().store().budget.renew(task); }

  bool move_to(State next) {
    if (next != State::dead) state = next;
    return next != State::dead;
  }

  const TokenTrie* tokens;
  Earley parser;
  Masks masks;
  State state = parser.start();
};

Matcher::Matcher(Grammar grammar, const TokenTrie& tokens)
    : parts_(std::make_unique<Parts>(std::move(grammar), tokens)) {
  if (parts_->state == State::dead) throw Refusal("the grammar matches no text at all");
}

Matcher::Matcher(const Matcher& other) : parts_(std::make_unique<Parts>(*other.parts_)) {}
Matcher::Matcher(Matcher&& other) noexcept = default;
Matcher::~Matcher() = default;

Matcher& Matcher::operator=(Matcher other) noexcept {
  parts_ = std::move(other.parts_);
  return *this;
}

std::span<const uint32_t> Matcher::mask() {
  parts_->renew_budget("finding the tokens that may come next");
  const TokenBits& bits = parts_->masks.after(parts_->parser, parts_->state);
  return {bits.data(), bits.size() - 1};
}

bool Matcher::take(Token token) {
  if (token < 0 || token >= parts_->tokens->tokenizer().size()) return false;
  if (parts_->tokens->is_end(token)) return is_match();
  parts_->renew_budget("following one token");
  return parts_->move_to(parts_->parser.after_token(parts_->state, token));
}

bool Matcher::take(std::string_view bytes) {
  parts_->renew_budget("following the given text");
  State state = parts_->state;
  for (size_t i = 0; i < bytes.size() && state != State::dead; ++i) {
    state = parts_->parser.after_byte(state, uint8_t(bytes[i]));
  }
  return parts_->move_to(state);
}

const TokenTrie& Matcher::tokens() const { return *parts_->tokens; }

ByteSet Matcher::next_bytes() {
  parts_->renew_budget("finding the bytes that may come next");
  return parts_->parser.first_set(parts_->state).bytes;
}

size_t Matcher::bytes() const { return parts_->parser.bytes(); }

State Matcher::state() const { return parts_->state; }

void Matcher::go_back(State earlier) { parts_->state = earlier; }

bool Matcher::is_match() const { return parts_->parser.is_match(parts_->state); }

}  // namespace puna
