#pragma once

#include "base/files.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

// A JSON file such as config.json. The keys of nested objects are joined with dots.
Metadata read_json_settings(const Path& path);

}  // namespace puna
