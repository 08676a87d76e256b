#pragma once

#include "base/files.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

// Adds the keys under tokenizer.ggml, with exactly `vocabulary` tokens, as llama.cpp demands.
// The folder's tokenizer must be one that loads.
void add_tokenizer_keys(Metadata& gguf, const Path& folder, int vocabulary);

}  // namespace puna
