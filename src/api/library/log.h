#pragma once

#include <string_view>

namespace puna::api {

// Both log through the callback of puna_set_log, and ignore a failure of it.
void inform(std::string_view line);
void warn(std::string_view line);

}  // namespace puna::api
