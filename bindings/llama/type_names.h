#pragma once

#include "llama_types.h"

namespace puna::llama {

// The names of types, as Puna spells them. They throw for an unknown number.
const char* name_of(ggml_type type);
const char* name_of(llama_ftype type);

}  // namespace puna::llama
