#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/token.h"

namespace puna {

struct Candidate {
  Token token;
  double logit;
  double probability = 0;  // as of the last `Candidates::normalise`
};

// Ties go to the lower id.
inline bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

// The tokens that may still be sampled. They stay a plain array of logits for as long as possible,
// since most sampler chains keep only a few and a full list is slow to build.
class Candidates {
 public:
  // Starts from the whole vocabulary. `allowed` is a token bitmask, or empty to allow all.
  void reset(std::span<const float> logits, std::span<const uint32_t> allowed = {});

  // Starts from the given tokens only.
  void assign(std::vector<Candidate> list);
  void keep_allowed(std::span<const uint32_t> allowed);

  // Maps one token's logit, unless the token is already removed. Minus infinity removes it.
  void change(Token token, const std::function<double(double logit)>& new_logit);
  void divide_by(double temperature);
  void keep_likeliest(size_t count);

  // The remaining tokens; `normalise` also sets their probabilities (softmax). Throw if none is
  // left.
  std::vector<Candidate>& list();
  std::vector<Candidate>& normalise();

 private:
  bool is_listed_ = false;    // list_ holds the candidates, not logits_
  bool is_by_token_ = false;  // list_ is sorted by token id
  std::vector<float> logits_;
  double temperature_ = 1;  // a pending divisor of logits_
  std::vector<Candidate> list_;
};

}  // namespace puna
