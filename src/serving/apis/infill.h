#pragma once

#include "serving/apis/api_request.h"

namespace puna::serving::llama {

// Reads the prompt of /infill into `request`. Unless the request is strict, the prompt is cut to
// leave room for a reply, with a warning for each cut. Returns whether it was cut.
bool read_infill_prompt(ApiRequest& api, CompletionRequest& request);

}  // namespace puna::serving::llama
