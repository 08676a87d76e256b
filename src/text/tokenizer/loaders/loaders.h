#pragma once

#include "text/tokenizer/pipeline.h"

namespace puna {

// The values of tokenizer.ggml.token_type.
enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// The pipelines behind Tokenizer::from_folder and from_gguf, not yet prepared.
TokenizerPipeline read_folder_pipeline(const Path& folder);
TokenizerPipeline read_gguf_pipeline(const Metadata& metadata, std::string_view family = {});

}  // namespace puna
