#pragma once

#include "models/adapters/adapter.h"
#include "models/registry.h"

namespace puna {

// The token embedding table.
const Tensor& embedding_table_of(const Plan& plan);
// The LM head, or null for a model that gives no logits. A tied head has the table's name.
const Tensor* lm_head_of(const RecordedModel& model);

// Deltas by the name of the tensor that each targets, oriented as that tensor is stored: `up` has a
// row for each of its rows (or of one expert's), and `down` a column for each of its columns.
using DeltasByTensor = std::map<std::string, std::vector<LoraDelta>, std::less<>>;

// Matches each delta to a tensor of the plan. Throws if one that would affect the result fits none.
DeltasByTensor match_targets(const Adapter& adapter, const Checkpoint& checkpoint,
                             const RecordedModel& model);

}  // namespace puna
