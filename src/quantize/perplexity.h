#pragma once

#include "quantize/chunks.h"

namespace puna {

// Perplexity and KL divergence over the second half of each chunk, as llama-perplexity scores it.
struct Quality {
  int64_t tokens = 0;
  double perplexity = 0;
  // With a base only.
  double base_perplexity = 0;
  double mean_kld = 0;  // from the base's distribution, in nats
  double same_top = 0;  // the share of tokens where both have the same top token
};

// The logits that score a chunk's tokens, one row after another.
std::vector<float> scoring_logits(Context& context, std::span<const Token> chunk);

// The mean KL divergence of `own` from `base`, each `rows` rows of logits.
double mean_divergence(std::span<const float> own, std::span<const float> base, size_t rows,
                       ThreadPool& threads);

// `base` may be empty. If not, it gives the base model's `scoring_logits` for a chunk's index.
Quality measure_quality(Context& context, const Chunks& chunks,
                        const std::function<std::vector<float>(size_t chunk)>& base,
                        const Progress& progress);

}  // namespace puna
