#pragma once

#include "text/sampling/penalties.h"

namespace puna {

// Throws if a logit is infinite or NaN.
void check_logits(std::span<const float> logits);

// Runs the sampler chain and draws a token. The choice depends only on the settings, the logits and
// the tokens so far: the random numbers are a function of the seed and the position.
class Sampler {
 public:
  explicit Sampler(SamplerSettings settings);

  // `allowed` is as for Candidates::reset.
  Token sample(std::span<const float> logits, const History& history,
               std::span<const uint32_t> allowed = {});

  // What the last token that this thread sampled was drawn from.
  static std::span<const Candidate> distribution();

  // The two halves of `sample`, for candidates of the caller's own.
  void filter(Candidates& candidates, const History& history) const;
  Token choose(Candidates& candidates, size_t position);

 private:
  void apply(SamplerKind kind, Candidates& candidates, const History& history) const;

  SamplerSettings settings_;
  StringFinder breakers_;
  double mirostat_bound_;
};

struct TokenScore {
  Token token = 0;
  float logprob = 0;
};

struct ScoredToken : TokenScore {
  std::vector<TokenScore> likeliest = {};
};

// A token's logprob and the top `alternatives`: from the raw logits, or from a sampler's output.
ScoredToken score_token(std::span<const float> logits, Token token, int alternatives);
ScoredToken score_token(std::span<const Candidate> distribution, Token token, int alternatives);

}  // namespace puna
