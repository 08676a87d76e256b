#pragma once

#include <nlohmann/json_fwd.hpp>

#include "schema/formulas.h"
#include "schema/gaps.h"
#include "schema/strings.h"

namespace puna::schema {

// Adds the formulas of a schema and of all that it refers to. They point into `root`.
Term read_schema(const nlohmann::ordered_json& root, Formulas& formulas, Strings& strings,
                 Gaps& gaps);

}  // namespace puna::schema
