#pragma once

#include "text/sampling/logprobs.h"
#include "text/sampling/penalties.h"

namespace puna {

// Runs the sampler chain and draws a token. The choice depends only on the settings, the logits and
// the tokens so far: the random numbers are a function of the seed and the position.
class Sampler {
 public:
  explicit Sampler(SamplerSettings settings);

  // `allowed` is a token bitmask, or empty to allow all. `threads`, if given, share the work.
  Token sample(std::span<const float> logits, const History& history,
               std::span<const uint32_t> allowed = {}, ThreadPool* threads = nullptr);

  // What the last token that this thread sampled was drawn from. Its logits must still exist.
  static Candidates& distribution();

  // The two halves of `sample`, for candidates of the caller's own.
  void filter(Candidates& candidates, const History& history) const;
  Token choose(Candidates& candidates, size_t position);

 private:
  void apply(SamplerKind kind, Candidates& candidates, const History& history) const;

  SamplerSettings settings_;
  StringFinder breakers_;
  double mirostat_bound_;
};

}  // namespace puna
