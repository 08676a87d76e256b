#pragma once

#include <atomic>
#include <mutex>

#include "runtime/scheduler/continuation_store.h"
#include "runtime/scheduler/model_drafters.h"
#include "runtime/scheduler/prefix_sharing.h"
#include "runtime/speculation/drafter_ensemble.h"

namespace puna {

// How to speculate. N-grams and the table of continuations always draft, and so does an MTP head if
// the plan has one.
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
  Speculator(Context& context, const DraftOptions& options, const SharingOptions& sharing);

  // For each job, its last token and then the draft tokens. Valid until the next call.
  std::vector<std::span<const Token>> draft(std::span<Job* const> jobs);
  // Learns from the logits that follow `context`, which may end in a rejected draft. Several
  // threads may call it at once, for different jobs.
  void learn(Job& job, std::span<const Token> context, std::span<const float> logits,
             bool is_rejected = false);
  // As StepCosts::record.
  void record_step(int replies, int rows, double seconds);

 private:
  std::unique_ptr<DrafterEnsemble> drafters_for(Job& job);
  const std::shared_ptr<StoredTable>& table_of(Job& job);
  int room_after(const Job& job) const;

  Context& context_;
  DraftOptions options_;
  std::optional<DraftModel> model_;
  StepCosts costs_;
  bool shares_tables_;
  ContinuationStore tables_;
  std::mutex learning_mutex_;
  std::atomic<double> learning_seconds_;  // that may still be spent
};

}  // namespace puna
