#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace puna {

// The steps apply in this order, as in transformers. As they stand, they change nothing.
struct SamplerSettings {
  double repeat_penalty = 1;
  int repeat_last_n = -1;  // how many of the last tokens are penalised; -1 for all
  double temperature = 1;  // 0 takes the likeliest token
  int top_k = 0;           // 0 for no limit
  double top_p = 1;
  double min_p = 0;
  uint64_t seed = 0;
  std::vector<Token> banned = {};
};

// Throws if a value is out of range.
void check_settings(const SamplerSettings& settings);

// Throws if a logit is infinite or NaN.
void check_logits(std::span<const float> logits);

// Its choice depends only on the settings, the logits and the tokens so far: the random number is a
// function of the seed and the position.
class Sampler {
 public:
  explicit Sampler(SamplerSettings settings);

  Token sample(std::span<const float> logits, std::span<const Token> history);

  struct Candidate {
    Token token;
    double weight;
  };
  // The tokens that may be chosen, with weights in proportion to their probabilities.
  std::span<const Candidate> candidates(std::span<const float> logits,
                                        std::span<const Token> history);

 private:
  void adjust(std::span<const float> logits, std::span<const Token> history);
  void keep_top_k(size_t count);
  void keep_top_p();

  SamplerSettings settings_;
  std::vector<float> logits_;
  std::vector<Candidate> candidates_;
};

}  // namespace puna
