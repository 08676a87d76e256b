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

// The tokens that may still be chosen. They stay a plain array of logits for as long as they can,
// since most chains keep only a few.
class Candidates {
 public:
  // `allowed`, unless it is empty, has a bit for each token from the first on.
  void reset(std::span<const float> logits, std::span<const uint32_t> allowed = {});

  // In place of `reset`, for some of the tokens.
  void assign(std::vector<Candidate> list);
  void keep_allowed(std::span<const uint32_t> allowed);

  // Passes over a token that is gone. Minus infinity removes one.
  void change(Token token, const std::function<double(double logit)>& new_logit);
  void divide_by(double temperature);
  void keep_likeliest(size_t count);

  // Both throw if no token is left.
  std::vector<Candidate>& list();
  std::vector<Candidate>& normalise();

 private:
  bool is_listed_ = false;
  bool is_by_token_ = false;
  std::vector<float> logits_;
  double temperature_ = 1;  // that logits_ are yet to be divided by
  std::vector<Candidate> list_;
};

}  // namespace puna
