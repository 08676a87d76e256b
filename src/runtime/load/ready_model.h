#pragma once

#include "runtime/load/open_model.h"
#include "runtime/load/text_parts.h"
#include "runtime/scheduler/speculator.h"
#include "text/chat/prompter.h"

// The second half of loading, for every interface: all that requests need besides the plan.
namespace puna {

// A model to draft with. `weights` is set if its matrices are loaded already.
struct DraftSource {
  std::shared_ptr<const RecordedModel> recorded;
  const Tokenizer& tokenizer;
  const SharedWeights* weights = nullptr;
};

// A model that is ready for a Context, which reads its weights, and a Scheduler.
struct ReadyModel : OpenModel {
  // Throws if the model should embed, but its recipe is one that Puna cannot follow.
  ReadyModel(OpenModel open, Tokenizer text, Prompter chat, const Reporter& reporter);

  // Checks a draft model, places it, and takes its memory out of `sizes`, which are this model's.
  void set_draft_model(const DraftSource& draft, int parallel, ContextOptions& sizes,
                       const Reporter& reporter);

  // The files of the model, its adapters and its draft model.
  WatchedFiles watched_files() const;

  Tokenizer tokenizer;
  Prompter prompter;
  GenerateOptions defaults;  // at first, those that the model's files suggest
  DraftOptions drafts;
};

}  // namespace puna
