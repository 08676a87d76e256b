#pragma once

#include "models/adapters/adapter.h"
#include "models/registry.h"

// The two ways to use an adapter. `model` is what was recorded from `checkpoint`. Both throw, and
// change nothing, if the adapter does not fit.
namespace puna {

// Adds its terms to the plan, for each sequence to use at a scale of its own, or else at `scale`.
void attach_adapter(const Adapter& adapter, float scale, const Checkpoint& checkpoint,
                    RecordedModel& model);

// Makes each tensor that it changes an F32 sum, whose rows are computed when they are read. A tied
// head becomes a tensor of its own if it comes to differ from the table. The checkpoint is in
// GGUF's terms, and must be recorded anew.
void merge_adapter(const Adapter& adapter, float scale, Checkpoint& checkpoint,
                   const RecordedModel& model);

}  // namespace puna
