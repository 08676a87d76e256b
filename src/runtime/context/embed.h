#pragma once

#include <optional>
#include <string>

#include "runtime/context/context.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// What is not given is as the model's recipe has it.
struct EmbedOptions {
  std::optional<std::string> prompt = {};
  std::optional<bool> normalise = {};
};

void scale_to_unit_length(std::span<float> row);

// The recipe's, with the one that a classifier reads in place of rank. Throws if it has none.
std::vector<Pooling> poolings_of(const Context& context, const EmbeddingRecipe& recipe);

// From the hidden states of all of a text's tokens, through the plan's head. It is not normalised.
std::vector<float> pool_text(Context& context, std::span<const std::span<const float>> rows,
                             std::span<const float> adapter_scales);

// Texts to embeddings, or pairs of texts to scores. Its first three arguments must outlive it.
class Embedder {
 public:
  Embedder(Context& context, const EmbeddingRecipe& recipe, const Tokenizer& tokenizer,
           const EmbedOptions& options = {});

  // These three refuse what does not fit the context.
  TokenPair checked(TokenPair text) const;
  TokenPair encode(std::string_view text) const;
  TokenPair encode(std::string_view query, std::string_view document) const;

  // Leaves out the end of a text that does not fit, or `limit` if that is not 0, but not the
  // tokens that close every text.
  TokenPair encode_start(std::string_view text, int limit) const;

  // Computes many texts at a time, and gives the results in order. Each text may have scales of
  // its own for the plan's adapters.
  void embed(std::span<const TokenPair> texts, const ResultSink& sink,
             std::span<const std::vector<float>> adapter_scales = {});

 private:
  std::string cased(std::string text) const;
  std::string cased_prompt(std::string_view prompt) const;
  std::vector<Token> tokens_of(std::string_view text) const;
  size_t batch_size(std::span<const TokenPair> texts) const;
  std::vector<float> pool(std::span<const TokenPair> texts, std::span<Sequence> sequences);

  Context& context_;
  const EmbeddingRecipe& recipe_;
  const Tokenizer& tokenizer_;
  std::string prompt_;
  bool normalises_;
  std::vector<Pooling> poolings_;  // with the one that a classifier reads in place of rank
  bool prompt_has_control_ = false;
  int unpooled_ = 0;  // how many of a text's first tokens the pooling leaves out
};

}  // namespace puna
