#pragma once

#include <optional>
#include <string>

#include "runtime/context/pooling.h"
#include "runtime/scheduler/generation.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Turns texts, or pairs of them, into a request for an embedding or reranking model, with the
// prompt and the casing of the model's recipe. The context and the tokenizer must outlive it.
class Embedder {
 public:
  // `prompt` goes before each text, in place of the recipe's default one.
  Embedder(const Context& context, const Tokenizer& tokenizer,
           const std::optional<std::string>& prompt = {});

  // These three throw if the text does not fit the context.
  TokenPair checked(TokenPair text) const;
  TokenPair encode(std::string_view text) const;
  TokenPair encode(std::string_view query, std::string_view document) const;

  // Truncates the text to the context, or to `limit` if that is not 0. Closing tokens stay.
  TokenPair encode_start(std::string_view text, int limit) const;

  // The scheduler answers each text with one event, in order. Its embedding is not normalised.
  Generation request(std::vector<TokenPair> texts) const;

 private:
  std::string cased(std::string text) const;
  std::string cased_prompt(std::string_view prompt) const;
  std::vector<Token> tokens_of(std::string_view text) const;

  const Context& context_;
  const Tokenizer& tokenizer_;
  std::string prompt_;
  bool prompt_has_control_ = false;
  int unpooled_tokens_ = 0;
};

}  // namespace puna
