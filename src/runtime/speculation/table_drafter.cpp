#include "runtime/speculation/table_drafter.h"

#include <algorithm>
#include <cmath>

#include "runtime/speculation/grammar_guide.h"
#include "text/sampling/race.h"

namespace puna {
namespace {

// A token's log-odds of being accepted, fitted to recorded chat replies. They rise with those in
// the table, and fall with the log of the time that the token has drawn in the sampler's race.
constexpr double kOddsOffset = -0.3;
constexpr double kRaceSlope = 0.8;
constexpr double kRaceShift = 0.15;
constexpr double kSampledOffset = 0.4;
constexpr int kChanceCategories = 3;
constexpr double kMostProbability = 0.97;

}  // namespace

double TableDrafter::log_odds(const Continuation& next, size_t position) const {
  const double probability = std::min<double>(next.probability, kMostProbability);
  const double odds = kOddsOffset + std::log(probability / (1 - probability));
  if (temperature_ <= 0) return odds;
  const uint64_t key = sampling::scramble(sampling::random_state(seed_, position));
  const double time = -std::log1p(-sampling::uniform(key, next.token));
  return odds -
         std::min(temperature_, 1.0) * (kSampledOffset + kRaceSlope * std::log(time + kRaceShift));
}

std::optional<DraftToken> TableDrafter::propose(const DraftText& draft) {
  std::optional<Token> best;
  double best_odds = -HUGE_VAL;
  for (const Continuation& next : table_->predict(draft.tokens)) {
    const double odds = log_odds(next, draft.tokens.size());
    if (odds <= best_odds || (draft.guide != nullptr && !draft.guide->allows(next.token))) continue;
    best = next.token;
    best_odds = odds;
  }
  if (!best) return std::nullopt;
  const double chance = 1 / (1 + std::exp(-best_odds));
  return DraftToken{*best, int(chance * kChanceCategories), chance};
}

}  // namespace puna
