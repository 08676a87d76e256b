#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.h"

// The arithmetic of each op, on one row.
namespace puna::reference {

using Row = std::span<const float>;

float exp(float x);
float silu(float x);
void rms_norm(Row x, Row gain, float epsilon, float* out);
void rope(Row head, Row angles, RopeStyle style, float* out);

struct QuantizedRow {
  std::vector<int8_t> codes;
  std::vector<float> scales;  // these two have an entry for each chunk
  std::vector<float> sums;
};
QuantizedRow quantize(Row x);

float dot(Row weights, Row x);
float dot(Coding coding, std::span<const Block> weights, const QuantizedRow& x);

// One head's cached keys and values, for the cells from `first_cell` on.
struct VisibleCells {
  int first_cell = 0;
  std::vector<const Half*> keys;
  std::vector<const Half*> values;
};
void attend(Row query, float scale, const VisibleCells& cells, std::span<float> out);

}  // namespace puna::reference
