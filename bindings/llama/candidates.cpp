#include "candidates.h"

namespace puna::llama {

Candidate& likeliest(const Candidates& candidates) {
  Candidate* best = nullptr;
  float highest = -INFINITY;
  for (Candidate& one : all_of(candidates)) {
    if (one.logit <= highest) continue;
    if (std::isnan(one.logit)) fail("the logit of token {} is NaN", one.id);
    highest = one.logit;
    best = &one;
  }
  if (best == nullptr) fail("the samplers have ruled out every token");
  return *best;
}

void set_probabilities(const Candidates& candidates) {
  const float highest = likeliest(candidates).logit;
  double sum = 0;
  for (Candidate& one : all_of(candidates)) {
    // The highest may be infinite.
    one.p = one.logit == highest ? 1 : std::exp(one.logit - highest);
    sum += one.p;
  }
  const double scale = 1 / sum;
  for (Candidate& one : all_of(candidates)) one.p = float(one.p * scale);
}

void keep_likeliest(Candidates& candidates, size_t count) {
  if (!candidates.sorted) {
    likeliest(candidates);  // throws on a NaN, which would break the sort
    sort_front(all_of(candidates), count, kIsLikelier);
  }
  candidates.size = std::min(candidates.size, count);
  candidates.sorted = true;
}

void select(Candidates& candidates, double random) {
  double sum = 0;
  for (size_t i = 0; i < candidates.size; ++i) {
    if (candidates.data[i].p == 0) continue;
    candidates.selected = int64_t(i);
    sum += candidates.data[i].p;
    if (sum >= random) return;
  }
}

}  // namespace puna::llama
