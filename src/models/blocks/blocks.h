#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/norms.h"
#include "models/blocks/rotary.h"
#include "models/model.h"

// The parts that most models are made of. This file has their two ends.
namespace puna {

Value embed(Model& model, float scale = 1);
// For an entry that takes an embedding as well, which does not stand in for the token.
Value embed_token(Model& model);
// A row of a learned table for each position, from row `first` on.
Value embed_positions(const Parameter& table, int first = 0);

// The logits or, when the purpose is embedding, `x` itself; `finish` applies to logits only.
Value lm_head(Model& model, Value x, const std::function<Value(Value)>& finish = {});

// cap * tanh(x / cap); a cap of 0 changes nothing.
Value soft_cap(Value x, float cap);

}  // namespace puna
