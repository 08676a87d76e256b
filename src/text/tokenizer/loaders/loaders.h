#pragma once

#include "text/tokenizer/pipeline.h"

namespace puna {

// The values of tokenizer.ggml.token_type.
enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// What Tokenizer's from_folder and from_gguf are made of, before `prepare`.
TokenizerPipeline read_folder_pipeline(const Path& folder);
TokenizerPipeline read_gguf_pipeline(const Metadata& metadata, std::string_view family = {});

}  // namespace puna
