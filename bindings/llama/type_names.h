#pragma once

#include "llama_types.h"

namespace puna::llama {

// As Puna spells them. They throw for a number that means nothing.
const char* name_of(ggml_type type);
const char* name_of(llama_ftype type);

}  // namespace puna::llama
