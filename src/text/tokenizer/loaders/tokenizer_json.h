#pragma once

#include <string_view>

#include "text/tokenizer/pipeline.h"

namespace puna {

// The stages and pieces of a tokenizer.json. `name` is what an error calls the text.
TokenizerPipeline parse_tokenizer_json(std::string_view text, std::string_view name);

}  // namespace puna
