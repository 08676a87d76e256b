#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.h"

// The arithmetic of each op, on one row.
namespace puna::reference {

using Row = std::span<const float>;

float apply(Function function, float a, float b = 0);
float sum(Row x);
void norm(const Norm& op, Row x, float* out);
void rope(Row head, Row angles, RopeStyle style, float* out);

struct QuantizedRow {
  std::vector<int8_t> codes;
  std::vector<float> scales;  // one for each chunk
};
QuantizedRow quantize(const Coding& weights, Row x);

float dot(Row weights, Row x);
// Rounds `x` to BF16, and adds the second product of each pair before the first, as vdpbf16ps does.
float bfloat_dot(Row weights, Row x);
std::vector<Block> unpack(const Format& format, const uint8_t* bytes, size_t weights);
float dot(const Coding& coding, std::span<const Block> weights, const QuantizedRow& x);

// One head's cached keys and values, for the cells from `first_cell` on. A cell in a block
// that was not chosen has a null key.
struct VisibleCells {
  int first_cell = 0;
  int own_cell = 0;
  CacheFormats formats = {};
  std::vector<const uint8_t*> keys = {};
  std::vector<const uint8_t*> values = {};
};
void attend(const Attend& op, int head, Row query, const VisibleCells& cells, std::span<float> out);

// The key's columns are `step` apart. A product that is NaN counts as 0, so scores have an order.
float index_score(const IndexTopK& op, Row queries, const float* key, size_t step);

// One token, and one head. `state` is [key column][value column].
struct ScanInput {
  Row query, key, value, decays;
  std::optional<float> beta;
};
void scan(const Scan& op, const ScanInput& input, float* state, float* out);

}  // namespace puna::reference
