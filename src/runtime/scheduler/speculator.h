#pragma once

#include "runtime/scheduler/model_drafters.h"
#include "runtime/speculation/guesser.h"

namespace puna {

// A model that was recorded with its head for further tokens drafts with that too.
struct DraftOptions {
  int most = 32;  // tokens in one reply's draft; 0 for no speculation
  int least = 0;  // that are checked whatever they cost, if a drafter has them
  std::shared_ptr<const RecordedModel> model = {};
  ContextOptions context = {};  // of that

  // Takes a draft model, and gives it a share of the memory in `sizes`, which is not 0.
  void set_model(std::shared_ptr<const RecordedModel> draft, const RecordedModel& target,
                 const ContextOptions& sizes, int parallel);
};

// Decides which guesses a step of replies checks beside their own tokens. Guesses never change a
// reply.
class Speculator {
 public:
  Speculator(Context& context, const DraftOptions& options);

  // For each job, its last token and then the guesses. They last until the next call.
  std::vector<std::span<const Token>> draft(std::span<Job* const> jobs);
  StepCosts& costs() { return costs_; }

 private:
  std::unique_ptr<Guesser> guesser_for(Job& job);
  int room_after(const Job& job) const;

  Context& context_;
  DraftOptions options_;
  std::optional<DraftModel> model_;
  StepCosts costs_;
};

}  // namespace puna
