#pragma once

#include "runtime/context/context.h"
#include "runtime/scheduler/job.h"
#include "runtime/speculation/drafter.h"

namespace puna {

// Throws unless the ids of the two vocabularies stand for the same tokens.
void check_draft_vocabulary(const Tokenizer& own, const Tokenizer& of_draft_model);

// A smaller model, which drafts for any number of replies. It must outlive its drafters.
class DraftModel {
 public:
  DraftModel(const RecordedModel& model, const ContextOptions& options, ThreadPool& threads);

  std::unique_ptr<Drafter> drafter_for(const Job& job);

 private:
  class ReplyDrafter;

  Context context_;
  // What the last reply had computed, which the next turn of its chat starts with.
  std::unique_ptr<Sequence> last_;
  Digest last_root_ = {};
};

// Drafts with the model's own MTP head. The job must stay where it is.
std::unique_ptr<Drafter> make_mtp_drafter(Context& context, Job& job);

}  // namespace puna
