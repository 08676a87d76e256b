#pragma once

#include "quantize/progress.h"
#include "runtime/context/context.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Token sequences of one length, each evaluated from an empty context.
using Chunks = std::vector<std::vector<Token>>;

// Throws unless the model is a causal decoder. `what` names the feature that needs one.
void check_predicts_tokens(const RecordedModel& model, std::string_view what);

// Cuts a text as llama-perplexity does: the remainder is dropped, and BOS, if the model adds one,
// replaces each chunk's first token.
Chunks cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, int size);

// Calibration text that the model samples itself, each chunk from a random first token.
Chunks generate_chunks(Context& context, const Tokenizer& tokenizer, int count, int size,
                       const Progress& progress);

}  // namespace puna
