#pragma once

#include "text/schema/references.h"
#include "text/schema/shapes.h"

namespace puna::schema {

enum class Part { keys, items };

// The keys or items that keywords apply to. The additional and unevaluated ones are the rest.
struct Covered {
  Names names;
  std::vector<const std::string*> patterns;
  size_t items = 0;
  bool is_all = false;
};

// Adds to `more` what the schema's own properties, patternProperties or prefixItems cover.
Covered covered_by(const Node& schema, Part part, Covered more = {});
// What the schema and its subschemas cover, for unevaluatedProperties and unevaluatedItems. Throws
// if that depends on the value.
Covered evaluated_by(const Node& schema, Part part, References& references);

}  // namespace puna::schema
