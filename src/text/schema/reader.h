#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/schema/formulas.h"
#include "text/schema/strings.h"
#include "text/schema/unenforced.h"

namespace puna::schema {

// How much of a schema is read. The rest is reported as left out.
enum class Effort { full, no_patterns_or_multiples, none };

// Adds the formulas of a schema and of all that it refers to. They point into `root`.
Term read_schema(const nlohmann::ordered_json& root, Effort effort, Formulas& formulas,
                 Strings& strings, Unenforced& unenforced);

}  // namespace puna::schema
