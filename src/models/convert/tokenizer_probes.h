#pragma once

#include "models/convert/convert.h"
#include "text/tokenizer/pipeline.h"

// A GGUF names a tokenizer's stages where tokenizer.json spells them out, so the two are compared
// by what they make of sample texts.
namespace puna {

// The words that the normalizer and the pre-tokenizer make of `text`.
std::vector<std::string> words_of(const TokenizerPipeline& pipeline, std::string_view text);
bool cut_alike(const TokenizerPipeline& a, const TokenizerPipeline& b);

// Fails if they differ on ordinary text, and notes any other difference that it finds.
void compare_tokenizers(const Tokenizer& original, const Tokenizer& converted, bool reads_pairs,
                        const ConversionNote& note);

}  // namespace puna
