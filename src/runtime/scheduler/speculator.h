#pragma once

#include "runtime/scheduler/model_drafters.h"
#include "runtime/speculation/drafter_ensemble.h"

namespace puna {

// How to speculate. N-grams always draft, and so does an MTP head if the plan has one.
struct DraftOptions {
  int most = 32;  // tokens in one reply's draft; 0 for no speculation
  int least = 0;  // tokens to verify whatever they cost, if a drafter has them
  std::shared_ptr<const RecordedModel> model = {};  // a draft model
  ContextOptions context = {};                      // the draft model's
};

// Speculative decoding: chooses the draft tokens that a decode step verifies. They never change a
// reply.
class Speculator {
 public:
  Speculator(Context& context, const DraftOptions& options);

  // For each job, its last token and then the draft tokens. Valid until the next call.
  std::vector<std::span<const Token>> draft(std::span<Job* const> jobs);
  StepCosts& costs() { return costs_; }

 private:
  std::unique_ptr<DrafterEnsemble> drafters_for(Job& job);
  int room_after(const Job& job) const;

  Context& context_;
  DraftOptions options_;
  std::optional<DraftModel> model_;
  StepCosts costs_;
};

}  // namespace puna
