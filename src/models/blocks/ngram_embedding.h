#pragma once

#include "models/model.h"

namespace puna {

// Qwen4's embedding of the n-grams that end at each token. Each n from 2 up has some heads, and
// each head hashes into its own range of one table. Returns the heads' rows, concatenated.
Value embed_ngrams(const Layer& layer);

// A GGUF has the table outside the layer, and the constants of the hash as settings.
void amend_ngrams(const Layer& layer, GgufBuilder& builder);

// The size of the longest n-gram.
int ngram_size(const Model& model);

}  // namespace puna
