#pragma once

#include <functional>

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Called with each way in which the GGUF will behave unlike the folder, in Puna or in llama.cpp.
using ConversionNote = std::function<void(std::string_view)>;

// Converts a Hugging Face folder to the GGUF that llama.cpp would expect, in memory. The result
// keeps the folder's files open, and makes each tensor's rows when they are read. A model that a
// GGUF cannot express is refused.
Checkpoint as_gguf(Checkpoint folder, const ConversionNote& note);

}  // namespace puna
