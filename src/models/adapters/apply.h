#pragma once

#include "models/adapters/adapter.h"
#include "models/registry.h"

// The two ways to use an adapter. `model` is what was recorded from `checkpoint`. Both throw, and
// change nothing, if the adapter does not fit.
namespace puna {

// Adds the adapter's low-rank terms to the plan. A sequence may set its own scale; `scale` is the
// default.
void attach_adapter(const Adapter& adapter, float scale, const Checkpoint& checkpoint,
                    RecordedModel& model);

// Merges the adapter into the weights: each tensor that it changes becomes an F32 sum, computed
// when its rows are read. A tied LM head that comes to differ from the embedding table gets a
// tensor of its own. `checkpoint` must be a GGUF, and must be recorded again afterwards.
void merge_adapter(const Adapter& adapter, float scale, Checkpoint& checkpoint,
                   const RecordedModel& model);

}  // namespace puna
