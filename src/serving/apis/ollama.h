#pragma once

#include "serving/apis/call.h"

namespace puna::serving::ollama {

// Accepts the options that say how Ollama would load a model.
void accept_loading_options(Fields& options);

// Whether `keep_alive` asks to unload the model after the request. Other times are not kept: a
// model stays until its memory is needed.
bool read_unload(Fields& fields);

inline int64_t nanoseconds(double seconds) { return int64_t(seconds * 1e9); }

}  // namespace puna::serving::ollama
