#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/pipeline.h"

namespace puna {

// The bytes for the inside of a Python literal: of b'...' if `is_bytes`, and otherwise of '...'.
std::string unescape_python(std::string_view literal, bool is_bytes);

// RWKV's World vocabulary. Each line has an id, a Python literal and its size in bytes.
TokenizerPipeline parse_rwkv_vocabulary(std::string_view text);

}  // namespace puna
