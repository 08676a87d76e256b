#include "text/sampling/logprobs.h"

#include <array>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {

void reset_checked(Candidates& candidates, std::span<const float> logits, ThreadPool* threads) {
  candidates.reset(logits, threads);
  if (candidates.are_numbers() && candidates.size() == logits.size()) return;
  fail(
      "the model gave logits that are not finite (NaN or infinity): its weights are damaged, or "
      "its values overflow");
}

void check_logits(std::span<const float> logits) {
  Candidates candidates;
  reset_checked(candidates, logits, nullptr);
}

ScoredToken score_token(std::span<const float> logits, Token token, int alternatives,
                        ThreadPool* threads) {
  const portable::FloatMode float_mode;
  Candidates candidates;
  reset_checked(candidates, logits, threads);
  return score_token(candidates, token, alternatives);
}

ScoredToken score_token(Candidates& candidates, Token token, int alternatives) {
  const portable::FloatMode float_mode;
  const Softmax softmax = candidates.softmax();
  const auto score = [&](const Candidate& one) {
    return TokenScore{one.token, float(std::max<double>(softmax.logprob(one.logit), -FLT_MAX))};
  };
  ScoredToken result{score({token, candidates.logit_of(token)})};
  if (alternatives == 0) return result;
  for (const Candidate& one : candidates.likeliest(alternatives)) {
    result.likeliest.push_back(score(one));
  }
  return result;
}

// The sum of p * (base - own) over base's probabilities p, corrected by the two normalisers.
double kl_divergence(std::span<const float> own, std::span<const float> base) {
  using sampling::kChunk;
  const portable::FloatMode float_mode;
  Candidates candidates;
  reset_checked(candidates, own, nullptr);
  const Softmax of_own = candidates.softmax();
  reset_checked(candidates, base, nullptr);
  const Softmax of_base = candidates.softmax();
  double sum = 0;
  std::array<double, kChunk> weights;
  for (size_t at = 0; at < base.size(); at += kChunk) {
    const size_t count = std::min(kChunk, base.size() - at);
    sampling::kernels().weigh(base.subspan(at, count), {of_base.highest}, weights.data());
    for (size_t i = 0; i < count; ++i) sum += weights[i] * (double(base[at + i]) - own[at + i]);
  }
  return sum / of_base.total + (of_base.logprob(0) - of_own.logprob(0));
}

}  // namespace puna
