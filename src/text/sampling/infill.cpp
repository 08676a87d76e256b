#include "text/sampling/infill.h"

#include <algorithm>
#include <utility>

#include "base/portable_math.h"
#include "text/sampling/candidates.h"

namespace puna {
namespace {

constexpr double kLeastProbability = 0.2;

// Where one token's text begins another's, the likelier takes the probability of both.
void merge_prefixes(std::vector<Candidate>& list, const Tokenizer& tokenizer) {
  const auto text_of = [&](const Candidate& one) { return tokenizer.piece(one.token); };
  std::ranges::stable_sort(list, {}, text_of);
  Candidate* kept = list.data();
  for (Candidate& one : std::span(list).subspan(1)) {
    if (text_of(*kept).empty() || !text_of(one).starts_with(text_of(*kept))) {
      kept = &one;
      continue;
    }
    Candidate& loser = one.probability > kept->probability ? *std::exchange(kept, &one) : one;
    kept->probability += std::exchange(loser.probability, 0);
  }
}

}  // namespace

// The steps are those that llama.h lists for llama_sampler_init_infill.
CustomSampler infill_sampler(const Tokenizer& tokenizer) {
  return [&tokenizer](Candidates& candidates, std::span<const Token> /*history*/) {
    const auto is_end = [&](const Candidate& one) {
      return std::ranges::count(tokenizer.end_tokens(), one.token) > 0;
    };
    std::vector<Candidate> list = candidates.list_with_probabilities();
    double of_end = 0;
    for (const Candidate& one : list) of_end += is_end(one) ? one.probability : 0;
    const bool ends = of_end * double(list.size()) > 1 - of_end;
    if (!ends) merge_prefixes(list, tokenizer);
    const auto is_dropped = [&](const Candidate& one) {
      return one.probability == 0 ||
             (!is_end(one) && (ends || one.probability < kLeastProbability));
    };
    // An end token that is not among the candidates may be banned, so it is never brought back.
    if (std::ranges::all_of(list, is_dropped)) return candidates.keep_likeliest(1);
    std::erase_if(list, is_dropped);
    for (Candidate& one : list) one.logit = portable::log(one.probability);
    candidates.assign(std::move(list));
  };
}

}  // namespace puna
