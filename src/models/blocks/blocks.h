#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/norms.h"
#include "models/model.h"

// Includes the blocks that most models are made of, and adds the embedding and the LM head.
namespace puna {

Value embed(Model& model, float scale = 1);
// Always looks up the token id, even where the input also carries an embedding, as an MTP head's
// does.
Value embed_token(Model& model);
// A row of a learned table for each position, from row `first` on.
Value embed_positions(const Parameter& table, int first = 0);

// Returns the logits, passed through `finish`; or `x` itself if the model is to embed.
Value lm_head(Model& model, Value x, const std::function<Value(Value)>& finish = {});

// cap * tanh(x / cap); a cap of 0 changes nothing.
Value soft_cap(Value x, float cap);

}  // namespace puna
