#pragma once

#include "models/convert/convert.h"

namespace puna {

// Adds a folder's tokenizer, chat templates and sampling defaults. The model has `vocabulary` rows
// of embeddings, and `reads_pairs` if it is a cross-encoder.
void add_text_keys(Metadata& gguf, const Path& folder, int vocabulary, bool reads_pairs,
                   const ConversionNote& note);

}  // namespace puna
