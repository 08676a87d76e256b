#pragma once

#include "weights/hub/hub.h"

namespace puna::cli {

// Lets the hub make the quantized copy that `owner/repo:TYPE` names, as `quantize --fast` would.
hub::Quantizing hub_quantizing(int threads = 0);

}  // namespace puna::cli
