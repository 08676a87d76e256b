#include "plan/backend.h"

#include "base/numbers.h"

namespace puna {

int padded_value_width(const CacheShape& shape) { return round_up(shape.value_width, 16); }

size_t head_page_elements(const CacheShape& shape) {
  return size_t(kPageCells) * (shape.key_width + padded_value_width(shape));
}

size_t page_bytes(const Plan& plan) {
  size_t elements = 0;
  for (const CacheShape& shape : plan.caches) elements += shape.heads * head_page_elements(shape);
  return elements * sizeof(Half);
}

}  // namespace puna
