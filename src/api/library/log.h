#pragma once

#include <string_view>

namespace puna::api {

// Through the caller's callback. A line that cannot be delivered fails nothing.
void inform(std::string_view line);
void warn(std::string_view line);

}  // namespace puna::api
