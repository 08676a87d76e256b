#pragma once

#include "text/schema/shapes.h"

namespace puna::schema {

// Null for a name that JSON Schema does not define, which is only an annotation. Throws for one
// that it defines and that cannot be enforced.
const Language* find_format(std::string_view name);

}  // namespace puna::schema
