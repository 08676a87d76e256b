#pragma once

#include <optional>
#include <string>

#include "runtime/context/pooling.h"
#include "runtime/scheduler/generation.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// How to cut a text that is too long. The tokens that the tokenizer puts around it stay.
struct Truncation {
  int limit = 0;           // of all the tokens; 0, or more than the context, stands for the context
  int document_limit = 0;  // of a pair's second text; 0 for none
  bool keeps_end = false;
};

struct CutText {
  TokenPair text;
  size_t tokens_cut = 0;
};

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

  // The same three, which cut the text to fit. Of a pair, the longer text is cut first.
  CutText cut(std::vector<Token> ids, const Truncation& truncation) const;
  CutText cut(std::string_view text, const Truncation& truncation) const;
  CutText cut(std::string_view query, std::string_view document,
              const Truncation& truncation) const;

  // The scheduler answers each text with one event, in order. Its embedding is not normalised.
  Generation request(std::vector<TokenPair> texts) const;

 private:
  std::string cased(std::string text) const;
  std::string cased_prompt(std::string_view prompt) const;
  std::vector<Token> tokens_of(std::string_view text) const;
  TokenPair pair_of(std::string_view query, std::string_view document) const;
  ptrdiff_t excess_of(const TokenPair& text, const Truncation& truncation) const;

  const Context& context_;
  const Tokenizer& tokenizer_;
  std::string prompt_;
  bool prompt_has_control_ = false;
  int unpooled_tokens_ = 0;
};

}  // namespace puna
