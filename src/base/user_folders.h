#pragma once

#include "base/files.h"

namespace puna {

// Makes `path` absolute, with the home folder for a leading "~".
Path expand_path(const std::string& path);

// The folder in the environment `variable` or, if that is unset or empty, `name` in the user's
// cache.
Path cache_folder(const char* variable, const char* name);

inline Path own_cache_root() { return cache_folder("PUNA_CACHE", "puna"); }

}  // namespace puna
