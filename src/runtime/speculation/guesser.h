#pragma once

#include <map>
#include <memory>

#include "runtime/speculation/grammar_guide.h"
#include "runtime/speculation/step_costs.h"

namespace puna {

// Drafts for one reply, with whichever drafter is likeliest to be right at each token. It learns
// that from all their guesses, checked or not.
class Guesser {
 public:
  // The reply starts at `prompt_size`, as `matcher` does, if there is one. Costly drafters come
  // last.
  Guesser(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<Matcher> matcher,
          size_t prompt_size);

  struct Limits {
    int least;  // tokens to draft whatever they cost
    int most;
    int replies;  // in the step
  };
  // `tokens` only grow from call to call. Returns what that has cost.
  double draft(std::span<const Token> tokens, const Limits& limits, const StepCosts& costs);

  // The last certain token, and then the draft.
  std::span<const Token> last_and_guesses() const { return std::span(text_).subspan(certain_ - 1); }
  // Of each guess, with all before it.
  const std::vector<double>& chances() const { return chances_; }

 private:
  struct Tally {
    double hits = 0;
    double tries = 0;

    double rate(double expected) const;
    void add(bool is_hit);
  };
  struct Source {
    std::unique_ptr<Drafter> drafter;
    std::map<int, Tally> by_grounds = {};
    Tally overall = {};
    double cost = 0;  // of one guess
  };
  struct Made {
    size_t place;
    Source* source;
    Guess guess;
  };

  void learn(std::span<const Token> tokens);
  std::optional<Guess> ask(Source& source, const StepCosts& costs);
  bool extend(const Limits& limits, const StepCosts& costs);

  std::vector<Source> sources_;
  std::optional<GrammarGuide> guide_;
  size_t prompt_size_;
  std::vector<Token> text_;
  size_t certain_ = 0;
  std::vector<double> chances_;
  std::vector<Made> made_;
  double spent_ = 0;
};

}  // namespace puna
