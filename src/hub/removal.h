#pragma once

#include <cstdint>

#include "base/files.h"
#include "hub/names.h"

namespace puna::hub {

// See `remove` in hub.h.
uint64_t remove_model(const Path& root, const Name& name);

}  // namespace puna::hub
