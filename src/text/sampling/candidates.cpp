#include "text/sampling/candidates.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

using sampling::Floats;
using sampling::kernels;
using sampling::kGroup;

// Small enough to leave only the likeliest tokens, and large enough to leave their logits finite.
constexpr double kLowestTemperature = 1e-30;
// A heap finds up to this many of the likeliest tokens faster than a histogram does.
constexpr size_t kMostInHeap = 256;
// A draw is tried before a cut only if the cut keeps this much probability, as it may be in vain.
constexpr double kLeastMassToTry = 0.6;
// A row is shortened once it is this many times as long as its remaining tokens.
constexpr size_t kSparseness = 16;

float stored(double logit) {
  return logit == -HUGE_VAL ? -INFINITY : float(std::clamp<double>(logit, -FLT_MAX, FLT_MAX));
}

sampling::Rank last_of(const sampling::Ranking& ranking, size_t count) {
  if (count > kMostInHeap || ranking.centre) return ranking.last_of(count);
  return ranking.rank_at(likeliest_tokens(ranking.logits, count).back().token);
}

}  // namespace

// A heap of the best so far turns nearly every token away at once.
std::vector<Candidate> likeliest_tokens(std::span<const float> logits, size_t count) {
  std::vector<Candidate> heap;
  const auto order = [](const Candidate& a, const Candidate& b) { return is_likelier(a, b); };
  float bar = count > 0 ? -INFINITY : INFINITY;
  for (size_t at = 0; (at += kernels().first_above(logits.subspan(at), bar)) < logits.size();
       ++at) {
    if (heap.size() == count) {
      std::ranges::pop_heap(heap, order);
      heap.pop_back();
    }
    heap.push_back({Token(at), logits[at]});
    std::ranges::push_heap(heap, order);
    if (heap.size() == count) bar = float(heap.front().logit);
  }
  std::ranges::sort_heap(heap, order);
  return heap;
}

double Softmax::logprob(double logit) const { return logit - highest - portable::log(total); }

void Candidates::reset(std::span<const float> logits, ThreadPool* threads) {
  is_borrowed_ = true;
  borrowed_ = logits;
  tokens_.clear();
  temperature_ = 1;
  pending_cut_.reset();
  extent_.reset();
  is_ranked_ = false;
  threads_ = threads;
}

void Candidates::assign(std::vector<Candidate> list) {
  if (!std::ranges::is_sorted(list, {}, &Candidate::token)) {
    std::ranges::stable_sort(list, {}, &Candidate::token);
  }
  reset({});
  is_borrowed_ = false;
  own_.assign(round_up(list.size(), kGroup), -INFINITY);
  tokens_.assign(own_.size(), INT32_MAX);
  for (size_t i = 0; i < list.size(); ++i) {
    own_[i] = stored(list[i].logit);
    tokens_[i] = list[i].token;
  }
}

void Candidates::shorten(std::span<const int> positions) {
  std::vector<float> logits(round_up(positions.size(), kGroup), -INFINITY);
  std::vector<Token> tokens(logits.size(), INT32_MAX);
  const Floats values = row().values;
  for (size_t i = 0; i < positions.size(); ++i) {
    logits[i] = values[positions[i]];
    tokens[i] = token_at(positions[i]);
  }
  own_.assign(logits.begin(), logits.end());  // keeps the memory for the next long row
  tokens_ = std::move(tokens);
  is_borrowed_ = false;
}

void Candidates::rewrite(const std::function<void(Floats, size_t, float*)>& write) {
  const sampling::Row old = row();
  if (is_borrowed_) {
    own_.resize(round_up(borrowed_.size(), kGroup));
    std::fill(own_.begin() + std::ssize(borrowed_), own_.end(), -INFINITY);
  }
  old.for_each_part([&](Floats part, size_t first) { write(part, first, &own_[first]); });
  is_borrowed_ = false;
  extent_.reset();
}

sampling::Row Candidates::row() {
  make_pending_cut();
  return {is_borrowed_ ? borrowed_ : own_, threads_};
}

std::optional<size_t> Candidates::position_of(Token token) {
  make_pending_cut();
  const size_t position =
      tokens_.empty() ? size_t(token) : std::ranges::lower_bound(tokens_, token) - tokens_.begin();
  if (position >= row().values.size() || token_at(position) != token) return std::nullopt;
  return position;
}

const sampling::Extent& Candidates::extent() {
  make_pending_cut();
  if (!extent_) extent_ = row().extent();
  return *extent_;
}

sampling::Weighing Candidates::prepare() {
  if (size() == 0) {
    throw Refusal("no token is left to choose: every one that could come next is banned");
  }
  if (round_up(size(), kGroup) * kSparseness <= row().values.size()) {
    shorten(row().find_between(-FLT_MAX, FLT_MAX));
  }
  return {extent().highest, 1 / temperature_};
}

Softmax Candidates::softmax() {
  const sampling::Weighing weighing = prepare();
  const auto [total, weighted_logs] = row().weigh(weighing);
  return {weighing.highest / temperature_, total,
          std::max(0.0, portable::log(total) - weighted_logs / total)};
}

double Candidates::deviation() {
  const double highest = prepare().highest;
  const auto [gaps, squares] = row().moments(highest);
  const double mean = gaps / double(size());
  return std::sqrt(std::max(0.0, squares / double(size()) - mean * mean)) / temperature_;
}

float Candidates::lowest_within(double gap) {
  const double bar = std::max<double>(prepare().highest - gap * temperature_, -FLT_MAX);
  if (gap < 0) return INFINITY;  // `bar` may have rounded back to the highest
  return float(bar) >= bar ? float(bar) : std::nextafter(float(bar), INFINITY);
}

size_t Candidates::count_within(double gap) {
  const float lowest = lowest_within(gap);
  return lowest <= extent().lowest ? size() : row().find_between(lowest, FLT_MAX).size();
}

double Candidates::logit_of(Token token) {
  const std::optional<size_t> position = position_of(token);
  return position ? row().values[*position] / temperature_ : -HUGE_VAL;
}

std::vector<Candidate> Candidates::likeliest(size_t count) {
  std::vector<Candidate> best = likeliest_tokens(row().values, count);
  for (Candidate& one : best) one = {token_at(one.token), one.logit / temperature_};
  return best;
}

std::vector<Candidate> Candidates::list() {
  prepare();
  std::vector<Candidate> all;
  all.reserve(size());
  const Floats logits = row().values;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] > -INFINITY) all.push_back({token_at(i), logits[i] / temperature_});
  }
  if (is_ranked_) std::ranges::sort(all, is_likelier);
  return all;
}

std::vector<Candidate> Candidates::list_with_probabilities() {
  const Softmax all = softmax();
  std::vector<Candidate> result = list();
  for (Candidate& one : result)
    one.probability = portable::exp(one.logit - all.highest) / all.total;
  return result;
}

Token Candidates::race(uint64_t key) {
  const sampling::Weighing weighing = prepare();
  const auto heat = [&](Floats part, size_t first) {
    sampling::Race race{key, weighing.highest, weighing.scale};
    kernels().run_race(part, tokens_.empty() ? nullptr : &tokens_[first], Token(first), race);
    return race;
  };
  return std::ranges::min(row().map_parts(heat), {}, &sampling::Race::soonest).token;
}

// If the winner of a race among all tokens survives a cut, it also wins among the survivors.
Token Candidates::draw(uint64_t key) {
  if (pending_cut_ && pending_cut_->mass >= kLeastMassToTry) {
    const MassCut put_off = *std::exchange(pending_cut_, std::nullopt);
    const Token winner = race(key);
    const bool is_kept = would_keep(put_off, winner);
    pending_cut_ = put_off;
    if (is_kept) return winner;
  }
  return race(key);
}

bool Candidates::would_keep(const MassCut& mass_cut, Token token) {
  constexpr double kMargin = 1e-9;  // far above any rounding error
  const auto& [mass, at_least, weighing, centre] = mass_cut;
  const double logit = row().values[*position_of(token)];
  // The tokens that may rank before it lie between these.
  const double reach =
      centre ? std::abs(logit - *centre) * (1 + kMargin) + std::abs(*centre) * kMargin : 0;
  const auto [total, between] =
      centre ? row().weigh_between(weighing, *centre - reach, *centre + reach)
             : row().weigh_between(weighing, logit, HUGE_VAL);
  const double own = portable::exp((logit - weighing.highest) * weighing.scale);
  return between - own < (mass - kMargin) * total;
}

void Candidates::change(Token token, const std::function<double(double)>& new_logit) {
  const std::optional<size_t> position = position_of(token);
  if (!position || row().values[*position] == -INFINITY) return;
  if (is_borrowed_) {
    rewrite([](Floats part, size_t /*first*/, float* out) { std::ranges::copy(part, out); });
  }
  own_[*position] = stored(new_logit(own_[*position] / temperature_) * temperature_);
  extent_.reset();
  is_ranked_ = false;
}

void Candidates::divide_by(double temperature) {
  if (temperature < kLowestTemperature) return keep_likeliest(1);
  temperature_ = std::clamp(temperature_ * temperature, kLowestTemperature, 1 / kLowestTemperature);
}

void Candidates::keep_allowed(std::span<const uint32_t> allowed) {
  const size_t known = 32 * allowed.size();
  rewrite([&](Floats part, size_t first, float* out) {
    size_t done = 0;
    if (tokens_.empty() && first < known) {
      done = std::min(part.size(), known - first);
      kernels().keep_allowed(part.first(done), &allowed[first / 32], out);
    }
    for (size_t i = done; i < part.size(); ++i) {
      const size_t token = token_at(first + i);
      const bool is_allowed = token < known && (allowed[token / 32] >> token % 32 & 1) != 0;
      out[i] = is_allowed ? part[i] : -INFINITY;
    }
  });
}

sampling::Ranking Candidates::ranking_by(std::optional<double> centre) {
  prepare();
  const sampling::Row logits = row();
  if (!centre) return {logits.values, centre, logits, extent()};
  nearness_.resize(round_up(logits.values.size(), kGroup));
  logits.for_each_part(
      [&](Floats part, size_t first) { kernels().nearness(part, *centre, &nearness_[first]); });
  const sampling::Row keys{{nearness_.data(), logits.values.size()}, threads_};
  return {logits.values, centre, keys, keys.extent()};
}

void Candidates::keep_keys_between(const float* keys, float low, float high) {
  rewrite([&](Floats part, size_t first, float* out) {
    kernels().keep_between(part, keys != nullptr ? keys + first : nullptr, low, high, out);
  });
}

void Candidates::cut(const sampling::Ranking& ranking, sampling::Rank last, bool keeps_first) {
  const float key = ranking.keys.values[last.position];
  // Tokens with the last one's key may lie on either side of it.
  std::vector<int> unwanted = ranking.keys.find_between(key, key);
  std::erase_if(unwanted, [&](int position) {
    return last.is_before(ranking.rank_at(position)) != keeps_first;
  });
  keep_keys_between(ranking.centre ? nearness_.data() : nullptr, keeps_first ? key : -FLT_MAX,
                    keeps_first ? FLT_MAX : key);
  for (const int position : unwanted) own_[position] = -INFINITY;
}

void Candidates::keep_likeliest(size_t count) {
  is_ranked_ = true;
  if (count >= size()) return;
  if (count > kMostInHeap) {
    const sampling::Ranking ranking = ranking_by(std::nullopt);
    return cut(ranking, ranking.last_of(count));
  }
  std::vector<int> positions;
  for (const Candidate& one : likeliest_tokens(row().values, count)) positions.push_back(one.token);
  std::ranges::sort(positions);
  shorten(positions);
  extent_.reset();
}

void Candidates::remove_likeliest(size_t count) {
  if (count == 0) return;
  const sampling::Ranking ranking = ranking_by(std::nullopt);
  cut(ranking, last_of(ranking, count), false);
}

void Candidates::keep_within(double gap, size_t at_least) {
  const float lowest = lowest_within(gap);
  if (lowest <= extent().lowest || at_least >= size()) return;
  if (lowest > extent().highest ||
      (at_least > 1 && last_of(ranking_by(std::nullopt), at_least).key < lowest)) {
    return keep_likeliest(at_least);
  }
  keep_keys_between(nullptr, lowest, FLT_MAX);
}

void Candidates::make_pending_cut() {
  if (!pending_cut_) return;
  const auto [mass, at_least, weighing, centre] = *std::exchange(pending_cut_, std::nullopt);
  if (at_least >= size()) return;
  const sampling::Ranking ranking = ranking_by(centre);
  sampling::Rank last = ranking.last_of_share(mass, weighing);
  if (at_least > 1) {
    const sampling::Rank by_count = last_of(ranking, at_least);
    if (last.is_before(by_count)) last = by_count;
  }
  cut(ranking, last);
}

void Candidates::keep_likeliest_mass(double mass, size_t at_least) {
  pending_cut_ = MassCut{mass, at_least, prepare(), std::nullopt};
  is_ranked_ = true;
}

void Candidates::keep_typical_mass(double mass, size_t at_least) {
  const sampling::Weighing weighing = prepare();
  // A token's surprise is the entropy when its logit is the mean.
  const auto [total, weighted_logs] = row().weigh(weighing);
  const double mean = weighing.highest + weighted_logs / total * temperature_;
  pending_cut_ = MassCut{mass, at_least, weighing, mean};
  is_ranked_ = false;
}

}  // namespace puna
