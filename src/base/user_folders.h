#pragma once

#include "base/files.h"

namespace puna {

// Absolute, with the home folder for a leading "~".
Path expand_path(const std::string& path);

// What `variable` says or, if it is unset or empty, `name` in the user's cache folder.
Path cache_folder(const char* variable, const char* name);

inline Path own_cache_root() { return cache_folder("PUNA_CACHE", "puna"); }

}  // namespace puna
