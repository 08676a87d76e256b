#pragma once

#include "weights/hub/hub.h"

namespace puna::cli {

// The quantizer as the hub needs it, with `--fast`.
hub::Quantizing hub_quantizing(int threads = 0);

}  // namespace puna::cli
