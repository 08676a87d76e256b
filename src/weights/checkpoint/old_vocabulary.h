#pragma once

#include "weights/checkpoint/old_file.h"

namespace puna {

// Sets GGUF's tokenizer keys, and notes what the file does not tell. Old files hold a SentencePiece
// vocabulary as it is printed, with no token types.
void take_old_vocabulary(const OldFile& file, Metadata& metadata, Metadata::Strings& notes);

}  // namespace puna
