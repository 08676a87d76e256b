#include <numeric>
#include <utility>

#include "sampler.h"
#include "vocabulary.h"

using namespace puna::llama;

// The steps and their thresholds are llama.cpp's.
namespace {

template <class IsKept>
void keep(Candidates& candidates, const IsKept& is_kept) {
  const std::span<Candidate> list = all_of(candidates);
  candidates.size = std::stable_partition(list.begin(), list.end(), is_kept) - list.begin();
  double sum = 0;
  for (const Candidate& one : all_of(candidates)) sum += one.p;
  for (Candidate& one : all_of(candidates)) one.p = float(one.p / sum);
}

// Where one token's text begins another's, the likelier takes the probability of both.
void merge_prefixes(std::span<Candidate> list, const llama_vocab& vocabulary) {
  const auto text_of = [&](size_t i) { return vocabulary.piece(list[i].id).shown(false); };
  std::vector<size_t> by_text(list.size());
  std::iota(by_text.begin(), by_text.end(), 0);
  std::ranges::sort(by_text, {}, text_of);
  for (size_t i = 0; i < list.size(); ++i) {
    const std::string_view text = text_of(i);
    if (text.empty() || list[i].p == 0) continue;
    const auto first = std::ranges::lower_bound(by_text, text, {}, text_of);
    std::vector<size_t> longer(first, std::find_if(first, by_text.end(), [&](size_t other) {
                                 return !text_of(other).starts_with(text);
                               }));
    std::ranges::sort(longer);
    for (const size_t other : longer) {
      if (other == i || list[i].p == 0) continue;
      const auto [winner, loser] =
          list[other].p > list[i].p ? std::pair(other, i) : std::pair(i, other);
      list[winner].p += std::exchange(list[loser].p, 0.0F);
    }
  }
}

void narrow_for_infill(Candidates& candidates, const llama_vocab& vocabulary) {
  keep_likeliest(candidates, candidates.size);
  set_probabilities(candidates);
  const auto is_end = [&](const Candidate& one) { return vocabulary.piece(one.id).ends_reply; };
  double of_end = 0;
  for (const Candidate& one : all_of(candidates)) of_end += is_end(one) ? one.p : 0;
  if (3 * of_end * double(candidates.size) > 1 - of_end) return keep(candidates, is_end);
  merge_prefixes(all_of(candidates), vocabulary);
  keep(candidates, [&](const Candidate& one) { return is_end(one) || one.p >= 0.2F; });
  const size_t texts = candidates.size - std::ranges::count_if(all_of(candidates), is_end);
  if (texts > 0) {
    return keep(candidates,
                [&](const Candidate& one) { return is_end(one) || one.p >= 1 / float(texts + 1); });
  }
  const llama_token end =
      vocabulary.end_of_turn != kNoToken ? vocabulary.end_of_turn : vocabulary.eos;
  if (end == kNoToken) fail("the vocabulary has no token that ends a reply");
  candidates.data[0] = {end, 1, 1};
  candidates.size = 1;
}

}  // namespace

llama_sampler* llama_sampler_init_infill(const llama_vocab* vocabulary) {
  return guarded(nullptr, [&] {
    const auto own = required(vocabulary, "the vocabulary").shared_from_this();
    return new_sampler<Filter>("infill", [own](Candidates& all) { narrow_for_infill(all, *own); });
  });
}
