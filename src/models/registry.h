#pragma once

#include <string>

#include "models/model.h"
#include "models/recipe.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Its plan refers to the checkpoint's weights, and has read none but norms and biases.
struct RecordedModel {
  std::string architecture;
  int layers = 0;
  int context_length = 0;  // that it was trained for
  int position_limit = 0;  // that no context can pass; 0 for none
  Plan plan;
  // That of a model with no decoder is embedding, whatever was asked for.
  Purpose purpose = Purpose::generation;
  EmbeddingRecipe recipe = {};
  Token decoder_start = 0;  // the first token after an encoder's

  bool embeds() const { return purpose == Purpose::embedding; }
  bool has_encoder() const { return plan.entries.contains(Role::encoder); }
  // How many numbers a text, or a pair of texts, comes to.
  int embedding_size() const {
    return plan.entries.contains(Role::head) ? plan.result_width(Role::head)
                                             : plan.result_width() * int(recipe.poolings.size());
  }
};

// What a checkpoint's files say that it is for.
Purpose usual_purpose(const Checkpoint& checkpoint);

RecordedModel record_model(const Checkpoint& checkpoint, Purpose purpose = Purpose::generation,
                           std::optional<Pooling> pooling = {}, PlanOptions options = {});

}  // namespace puna
