#pragma once

#include <string>

#include "models/embedding_recipe.h"
#include "models/model.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

// A model as a plan of ops. The plan points to the checkpoint's weights: recording reads only small
// tensors, such as norms and biases.
struct RecordedModel {
  std::string architecture;
  int layers = 0;
  int context_length = 0;  // that it was trained for
  int position_limit = 0;  // a hard limit on the context; 0 for none
  Plan plan;
  // Always `embedding` for a model with no decoder, whatever was asked for.
  Purpose purpose = Purpose::generation;
  EmbeddingRecipe recipe = {};
  Token decoder_start = 0;  // the first token after an encoder's
  WatchedFiles files = {};  // all that the plan points into, adapters too

  bool embeds() const { return purpose == Purpose::embedding; }
  bool has_encoder() const { return plan.entries.contains(Role::encoder); }
  // The size of one embedding, or the number of scores that a classifier gives.
  int embedding_size() const {
    return plan.entries.contains(Role::head) ? plan.result_width(Role::head)
                                             : plan.result_width() * int(recipe.poolings.size());
  }
};

// Whether a checkpoint is meant to generate or to embed, by its own files.
Purpose usual_purpose(const Checkpoint& checkpoint);

// Finds the checkpoint's architecture and runs its model function, which records the plan.
RecordedModel record_model(const Checkpoint& checkpoint, Purpose purpose = Purpose::generation,
                           std::optional<Pooling> pooling = {}, PlanOptions options = {});

}  // namespace puna
