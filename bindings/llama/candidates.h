#pragma once

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "boundary.h"

namespace puna::llama {

using Candidate = llama_token_data;
using Candidates = llama_token_data_array;

inline std::span<Candidate> all_of(const Candidates& candidates) {
  return {candidates.data, candidates.size};
}

inline constexpr auto kIsLikelier = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
};

// The first candidate with the highest logit. It throws on a NaN, or if every token is ruled out.
Candidate& likeliest(const Candidates& candidates);
void set_probabilities(const Candidates& candidates);
void keep_likeliest(Candidates& candidates, size_t count);
// Selects a candidate by the probabilities, given a random number in [0, 1).
void select(Candidates& candidates, double random);

// Puts the first `count` in order, and leaves the rest behind them.
template <class Before>
void sort_front(std::span<Candidate> list, size_t count, const Before& before) {
  constexpr size_t kLargestHeap = 256;
  const auto middle = list.begin() + std::min(count, list.size());
  if (count <= kLargestHeap) return std::partial_sort(list.begin(), middle, list.end(), before);
  std::nth_element(list.begin(), middle, list.end(), before);
  std::sort(list.begin(), middle, before);
}

// Keeps the first candidates in the order `before`, until their probabilities add up to enough. It
// sorts little more than it keeps.
template <class Before, class IsEnough>
void keep_until(Candidates& candidates, size_t least, const Before& before,
                const IsEnough& is_enough) {
  set_probabilities(candidates);
  float sum = 0;
  for (size_t kept = 0, sorted = 0; kept < candidates.size;) {
    if (kept == sorted) {
      const size_t more = std::max<size_t>(64, 15 * sorted);
      sort_front(all_of(candidates).subspan(sorted), more, before);
      sorted += more;
    }
    sum += candidates.data[kept++].p;
    if (kept >= least && is_enough(sum)) candidates.size = kept;
  }
}

// Calls change(logit, value) for each token in `values`, with no search if the ids are the indices.
template <class Value, class Change>
void change_logits(Candidates& candidates, const std::unordered_map<llama_token, Value>& values,
                   const Change& change) {
  if (values.empty()) return;
  candidates.sorted = false;
  const auto is_in_place = [&](const auto& entry) {
    return size_t(entry.first) < candidates.size && candidates.data[entry.first].id == entry.first;
  };
  if (std::ranges::all_of(values, is_in_place)) {
    for (const auto& [token, value] : values) change(candidates.data[token].logit, value);
    return;
  }
  for (Candidate& one : all_of(candidates)) {
    if (const auto found = values.find(one.id); found != values.end())
      change(one.logit, found->second);
  }
}

}  // namespace puna::llama
