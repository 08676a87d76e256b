#pragma once

#include "text/sampling/candidates.h"

namespace puna {

// Throws if one of a model's logits is infinite or NaN.
void check_logits(std::span<const float> logits);
// Resets the candidates to a model's logits, and checks them likewise.
void reset_checked(Candidates& candidates, std::span<const float> logits, ThreadPool* threads);

struct TokenScore {
  Token token = 0;
  float logprob = 0;
};

struct ScoredToken : TokenScore {
  std::vector<TokenScore> likeliest = {};
};

// A token's logprob and the top `alternatives`: from the raw logits, or from a sampler's output.
ScoredToken score_token(std::span<const float> logits, Token token, int alternatives,
                        ThreadPool* threads = nullptr);
ScoredToken score_token(Candidates& candidates, Token token, int alternatives);

// The Kullback-Leibler divergence, in nats, of the softmax of `own` from that of `base`.
double kl_divergence(std::span<const float> own, std::span<const float> base);

}  // namespace puna
