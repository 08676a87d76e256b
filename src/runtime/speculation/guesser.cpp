#include "runtime/speculation/guesser.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace puna {
namespace {

constexpr double kExpectedWeight = 3;  // in tries
constexpr double kMemory = 0.97;       // what is left of earlier tries at each new one
constexpr double kLeastChance = 0.08;
// A costly drafter that has been given up is tried again, as this much of its record is left each
// step.
constexpr double kIdleMemory = 0.99;
constexpr double kUsualCostlyRate = 0.6;
constexpr double kLeastCostlyCost = 0.05;  // of a guess, in steps

}  // namespace

double Guesser::Tally::rate(double expected) const {
  return (hits + kExpectedWeight * expected) / (tries + kExpectedWeight);
}

void Guesser::Tally::add(bool is_hit) {
  hits = kMemory * hits + (is_hit ? 1 : 0);
  tries = kMemory * tries + 1;
}

Guesser::Guesser(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<Matcher> matcher,
                 size_t prompt_size)
    : prompt_size_(prompt_size) {
  for (auto& drafter : drafters) sources_.push_back({std::move(drafter)});
  if (matcher) guide_.emplace(std::move(*matcher));
}

void Guesser::learn(std::span<const Token> tokens) {
  const std::span<const Token> fresh = tokens.subspan(certain_);
  const size_t agreed =
      certain_ +
      (std::ranges::mismatch(std::span(text_).subspan(certain_), fresh).in2 - fresh.begin());
  for (Source& source : sources_) {
    source.overall = {kIdleMemory * source.overall.hits, kIdleMemory * source.overall.tries};
    source.cost *= kIdleMemory;
  }
  for (const auto& [place, source, guess] : std::exchange(made_, {})) {
    if (place > agreed || place >= tokens.size()) break;
    source->by_grounds[guess.grounds].add(guess.token == tokens[place]);
    source->overall.add(guess.token == tokens[place]);
  }
  text_.resize(certain_);
  text_.insert(text_.end(), fresh.begin(), fresh.end());
  certain_ = text_.size();
  chances_.clear();
}

std::optional<Guess> Guesser::ask(Source& source, const StepCosts& costs) {
  const Clock::time_point start = Clock::now();
  std::optional<Guess> guess =
      source.drafter->guess({text_, int(chances_.size()), guide_ ? &*guide_ : nullptr});
  if (source.drafter->is_costly()) {
    const double cost = costs.cost_of_seconds(seconds_since(start));
    spent_ += cost;
    // One that had to catch up with the text says little about the next.
    if (guess) source.cost += (std::min(cost, 2 * source.cost + 0.1) - source.cost) / 3;
  }
  if (!guess) return guess;
  made_.push_back({text_.size(), &source, *guess});
  guess->chance = source.by_grounds[guess->grounds].rate(guess->chance);
  return guess;
}

bool Guesser::extend(const Limits& limits, const StepCosts& costs) {
  const auto count = int(chances_.size());
  const double so_far = count == 0 ? 1 : chances_.back();
  const int rows = limits.replies + count;
  const double tokens_for_cost =
      std::accumulate(chances_.begin(), chances_.end(), double(limits.replies)) /
      (costs.cost(rows) + spent_);
  std::optional<Guess> best;
  for (Source& source : sources_) {
    if (source.drafter->is_costly() && count >= limits.least) {
      // It has to pay for itself and its row, and do better than a guess that is free.
      const double gain = so_far * source.overall.rate(kUsualCostlyRate);
      const double row = tokens_for_cost * (costs.cost(rows + 1) - costs.cost(rows));
      if (gain - tokens_for_cost * std::max(source.cost, kLeastCostlyCost) <=
          std::max(row, best ? so_far * best->chance : 0))
        continue;
    }
    const std::optional<Guess> guess = ask(source, costs);
    if (guess && (!best || guess->chance > best->chance)) best = guess;
  }
  if (!best || (count >= limits.least && so_far * best->chance < kLeastChance)) return false;
  if (guide_ && !guide_->take_guess(best->token)) return false;
  text_.push_back(best->token);
  chances_.push_back(so_far * best->chance);
  return true;
}

double Guesser::draft(std::span<const Token> tokens, const Limits& limits, const StepCosts& costs) {
  const size_t followed = std::max(certain_, prompt_size_);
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
