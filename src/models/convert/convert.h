#pragma once

#include <functional>

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Told of each way in which the file differs from the folder, in Puna or in llama.cpp.
using ConversionNote = std::function<void(std::string_view)>;

// A Hugging Face folder as the GGUF file that llama.cpp would expect of it. The result keeps the
// folder's files open, and makes its tensors from them as they are read. A model that such a file
// cannot express is refused.
Checkpoint as_gguf(Checkpoint folder, const ConversionNote& note);

}  // namespace puna
