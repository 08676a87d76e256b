#pragma once

#include "quantize/progress.h"
#include "runtime/context/context.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Texts of one size, each to be read from an empty context.
using Chunks = std::vector<std::vector<Token>>;

// Throws unless the model reads a text by predicting each token from those before it.
void check_predicts_tokens(const RecordedModel& model, std::string_view what);

// As llama-perplexity cuts it: the rest is left out, and BOS, if the model has it, replaces each
// first token.
Chunks cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, int size);

// What the model samples from its own distribution, after a random token.
Chunks write_chunks(Context& context, const Tokenizer& tokenizer, int count, int size,
                    const Progress& progress);

}  // namespace puna
