#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace puna::jinja {

// Renders `source` as the Jinja environment of transformers does. `variables` is a dict, made in
// the caller's Sandbox. Every error begins with its line and column.
Text render(std::string_view source, const Value& variables);

}  // namespace puna::jinja
