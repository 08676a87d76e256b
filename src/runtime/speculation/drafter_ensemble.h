#pragma once

#include <map>
#include <memory>

#include "runtime/speculation/grammar_guide.h"
#include "runtime/speculation/step_costs.h"

namespace puna {

// Drafts for one reply, with whichever drafter is likeliest to be right at each token. It learns
// their acceptance rates from all that they propose, whether or not that is sent for verification.
class DrafterEnsemble {
 public:
  // The reply starts at `prompt_size`, where `matcher` stands if there is a grammar. Costly
  // drafters come last.
  DrafterEnsemble(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<Matcher> matcher,
                  size_t prompt_size);

  struct Limits {
    int least;  // tokens to draft whatever they cost
    int most;
    int replies;  // how many are in the step
  };
  // Drafts after `tokens`, which only grow from call to call. Returns the time spent, in steps.
  double draft(std::span<const Token> tokens, const Limits& limits, const StepCosts& costs);

  // The verified tokens, and then the draft.
  std::span<const Token> text() const { return text_; }
  // The last verified token, and then the draft.
  std::span<const Token> last_token_and_draft() const {
    return std::span(text_).subspan(verified_ - 1);
  }
  // For each draft token, the chance that it and all before it are accepted.
  const std::vector<double>& chances() const { return chances_; }

 private:
  struct Tally {
    double surplus = 0;  // of hits, over those that the priors expected
    double tries = 4;    // so that the first few outcomes move the rate little

    double rate(double prior) const;
    void add(double prior, bool is_hit);
  };
  struct Source {
    std::unique_ptr<Drafter> drafter;
    std::map<int, Tally> by_category = {};
    Tally overall = {};
    double cost = 0;  // the time to draft one token, in steps
  };
  struct Proposal {
    size_t place;
    Source* source;
    DraftToken proposal;
  };

  void learn(std::span<const Token> tokens);
  std::optional<DraftToken> ask(Source& source, const StepCosts& costs);
  bool extend(const Limits& limits, const StepCosts& costs);

  std::vector<Source> sources_;
  std::optional<GrammarGuide> guide_;
  size_t prompt_size_;
  std::vector<Token> text_;
  size_t verified_ = 0;
  std::vector<double> chances_;
  std::vector<Proposal> proposals_;
  double spent_ = 0;
};

}  // namespace puna
