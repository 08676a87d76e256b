#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/pipeline.h"

namespace puna {

// The values of tokenizer.ggml.token_type.
enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// The pipelines behind Tokenizer::from_folder and from_gguf, not yet prepared.
TokenizerPipeline read_folder_pipeline(const Path& folder);
TokenizerPipeline read_gguf_pipeline(const Metadata& metadata, std::string_view family = {});

// The bytes for the inside of a Python literal: of b'...' if `is_bytes`, and otherwise of '...'.
std::string unescape_python(std::string_view literal, bool is_bytes);

// RWKV's World vocabulary. Each line has an id, a Python literal and its size in bytes.
TokenizerPipeline parse_rwkv_vocabulary(std::string_view text);

// The stages and pieces of a tokenizer.json. `name` is what an error calls the text.
TokenizerPipeline parse_tokenizer_json(std::string_view text, std::string_view name);

}  // namespace puna
