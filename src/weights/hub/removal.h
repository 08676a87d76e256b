#pragma once

#include <cstdint>
#include <optional>

#include "base/files.h"
#include "weights/hub/names.h"

namespace puna::hub {

// See `remove` in hub.h. Empty if the cache has nothing of that name.
std::optional<uint64_t> remove_model(const Path& root, const Name& name);

}  // namespace puna::hub
