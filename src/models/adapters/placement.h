#pragma once

#include "models/adapters/adapter.h"
#include "models/registry.h"

namespace puna {

// The table of tokens.
const Tensor& table_of(const Plan& plan);
// Null for a model that gives no logits. If it is tied, it has the table's name.
const Tensor* head_of(const RecordedModel& model);

// By the name of a tensor that the plan uses, and as that tensor is stored: `up` has a row for each
// of its rows, or of one expert's, and `down` a column for each of its columns.
using PlacedChanges = std::map<std::string, std::vector<Change>, std::less<>>;

// It throws unless every change that would reach the model's result has a place that it fits.
PlacedChanges place_changes(const Adapter& adapter, const Checkpoint& checkpoint,
                            const RecordedModel& model);

}  // namespace puna
