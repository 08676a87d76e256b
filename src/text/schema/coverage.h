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

// By the schema's own properties, patternProperties and prefixItems.
Covered covered_by(const Node& schema, Part part, Covered more = {});
// By all of its keywords and subschemas. Throws if that depends on the value.
Covered evaluated_by(const Node& schema, Part part, References& references);

}  // namespace puna::schema
