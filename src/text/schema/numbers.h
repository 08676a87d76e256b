#pragma once

#include <optional>

#include "text/schema/shapes.h"
#include "text/schema/unenforced.h"

namespace puna::schema {

// The step of a multipleOf, taken as the decimal that it is written as. Throws if out of range.
Step step_of(const Decimal& decimal, std::string_view place);

NumberShape intersection(NumberShape a, const NumberShape& b);
bool is_surely_empty(const NumberShape& shape);
// Lists the shape's values as one shape each, unless there are more than `most`. Equal values give
// equal shapes.
std::optional<std::vector<NumberShape>> few_numbers(const NumberShape& shape, size_t most);

// The texts whose value is in the shape. One with a point or an exponent is also within the bounds
// once a reader has rounded it to a double.
Expr spell_numbers(Expressions& expressions, const NumberShape& shape, Unenforced& unenforced);

}  // namespace puna::schema
