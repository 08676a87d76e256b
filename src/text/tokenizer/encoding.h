#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pipeline.h"

namespace puna {

struct EncodedText {
  std::vector<Token> ids;
  std::string left_out;  // the characters that had no token, and so gave no id
};

// Where a pipeline's word caches and DFAs stay between texts.
std::shared_ptr<Workspaces> make_workspaces();

// Takes a text through the stages. `from_request` is empty, or holds a flag for each byte. Any
// number of threads may call this at once.
EncodedText encode_text(const TokenizerPipeline& pipeline, TextKind kind, std::string_view text,
                        std::string_view from_request = {});

}  // namespace puna
