#pragma once

#include "text/schema/shapes.h"

namespace puna::schema {

// The pattern for a `format` such as "date". Returns null for a name that JSON Schema does not
// define, which is only an annotation. Throws for a defined one that cannot be enforced.
const Language* find_format(std::string_view name);

}  // namespace puna::schema
