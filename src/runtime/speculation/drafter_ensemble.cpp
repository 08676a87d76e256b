#include "runtime/speculation/drafter_ensemble.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace puna {
namespace {

constexpr double kPriorWeight = 1;          // in tries
constexpr double kDecay = 0.985;            // what is left of earlier tries at each new one
constexpr double kLeastChance = 0.12;       // of a token, if those before it are accepted
constexpr double kLeastDraftChance = 0.04;  // of the whole draft
constexpr double kMostChance = 0.998;
// A drafter's record fades by this each step, so that one that was given up is tried again.
constexpr double kIdleDecay = 0.99;
constexpr double kUsualCostlyRate = 0.6;
constexpr double kLeastCostlyRate = 0.15;
constexpr double kLeastCostlyCost = 0.05;  // of a draft token, in steps

// Two drafters that agree are not independent, so the less sure one counts for only this share.
constexpr double kAgreement = 0.5;

DraftToken likelier(DraftToken one, DraftToken other) {
  if (other.chance > one.chance) std::swap(one, other);
  if (one.token == other.token) one.chance += kAgreement * other.chance * (1 - one.chance);
  return one;
}

}  // namespace

double DrafterEnsemble::Tally::rate(double prior) const {
  return std::clamp(prior + surplus / (tries + kPriorWeight), 0.0, kMostChance);
}

void DrafterEnsemble::Tally::add(double prior, bool is_hit) {
  surplus = kDecay * surplus + (is_hit ? 1 : 0) - prior;
  tries = kDecay * tries + 1;
}

DrafterEnsemble::DrafterEnsemble(std::vector<std::unique_ptr<Drafter>> drafters,
                                 std::optional<Matcher> matcher, size_t prompt_size)
    : prompt_size_(prompt_size) {
  for (auto& drafter : drafters) sources_.push_back({std::move(drafter)});
  if (matcher) guide_.emplace(std::move(*matcher));
}

void DrafterEnsemble::learn(std::span<const Token> tokens) {
  const std::span<const Token> fresh = tokens.subspan(verified_);
  const size_t agreed =
      verified_ +
      (std::ranges::mismatch(std::span(text_).subspan(verified_), fresh).in2 - fresh.begin());
  for (Source& source : sources_) {
    source.overall = {kIdleDecay * source.overall.surplus, kIdleDecay * source.overall.tries};
    source.cost *= kIdleDecay;
  }
  for (const auto& [place, source, proposal] : std::exchange(proposals_, {})) {
    if (place > agreed || place >= tokens.size()) break;
    source->by_category[proposal.category].add(proposal.chance, proposal.token == tokens[place]);
    source->overall.add(kUsualCostlyRate, proposal.token == tokens[place]);
  }
  text_.resize(verified_);
  text_.insert(text_.end(), fresh.begin(), fresh.end());
  verified_ = text_.size();
  chances_.clear();
}

std::optional<DraftToken> DrafterEnsemble::ask(Source& source, const StepCosts& costs) {
  const Clock::time_point start = Clock::now();
  std::optional<DraftToken> proposal =
      source.drafter->propose({text_, int(chances_.size()), guide_ ? &*guide_ : nullptr});
  if (source.drafter->is_costly()) {
    const double cost = costs.cost_of_seconds(seconds_since(start));
    spent_ += cost;
    // A call that had to catch up with the text says little about the next call.
    if (proposal) source.cost += (std::min(cost, 2 * source.cost + 0.1) - source.cost) / 3;
  }
  if (!proposal) return proposal;
  proposals_.push_back({text_.size(), &source, *proposal});
  proposal->chance = source.by_category[proposal->category].rate(proposal->chance);
  return proposal;
}

bool DrafterEnsemble::extend(const Limits& limits, const StepCosts& costs) {
  const auto count = int(chances_.size());
  const double so_far = count == 0 ? 1 : chances_.back();
  const int rows = limits.replies + count;
  const double tokens_for_cost =
      std::accumulate(chances_.begin(), chances_.end(), double(limits.replies)) /
      (costs.cost(rows) + spent_);
  std::optional<DraftToken> best;
  for (Source& source : sources_) {
    if (source.drafter->is_costly() && count >= limits.least) {
      // A costly token must pay for its drafting and its row, and beat the free proposal.
      const double rate = source.overall.rate(kUsualCostlyRate);
      if (rate < kLeastCostlyRate) continue;
      const double gain = so_far * rate;
      const double row = tokens_for_cost * (costs.cost(rows + 1) - costs.cost(rows));
      if (gain - tokens_for_cost * std::max(source.cost, kLeastCostlyCost) <=
          std::max(row, best ? so_far * best->chance : 0))
        continue;
    }
    const std::optional<DraftToken> proposal = ask(source, costs);
    if (proposal) best = best ? likelier(*best, *proposal) : *proposal;
  }
  if (!best) return false;
  const bool is_unlikely = best->chance < kLeastChance || so_far * best->chance < kLeastDraftChance;
  if (is_unlikely && count >= limits.least) return false;
  if (guide_ && !guide_->take_draft_token(best->token)) return false;
  text_.push_back(best->token);
  chances_.push_back(so_far * best->chance);
  return true;
}

double DrafterEnsemble::draft(std::span<const Token> tokens, const Limits& limits,
                              const StepCosts& costs) {
  const size_t followed = std::max(verified_, prompt_size_);
  learn(tokens);
  spent_ = 0;
  try {
    if (guide_) guide_->follow(tokens.subspan(followed));
    while (std::ssize(chances_) < limits.most && extend(limits, costs)) {
    }
  } catch (const Refusal&) {
    guide_.reset();  // the reply's own matcher may still be within its budget
  }
  return spent_;
}

}  // namespace puna
