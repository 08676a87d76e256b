#include "models/adapters/factors.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/mapping/gguf_builder.h"

namespace puna {

Tensor checked_factor(const Tensor& tensor) {
  if (!tensor.format->is_supported()) {
    fail("tensor {} has type {}, which is not supported", quote(tensor.name), tensor.format->name);
  }
  if (tensor.shape.size() < 2 || tensor.shape.size() > 3 || tensor.weights() == 0 ||
      tensor.weights() > INT32_MAX) {
    fail("tensor {} has shape {}, which no half of a LoRA pair has", quote(tensor.name),
         format_shape(tensor.shape));
  }
  const Tensor flat = tensor.reshaped({tensor.weights() / tensor.columns(), tensor.columns()});
  if (!std::ranges::all_of(flat.decode(), [](float value) { return std::isfinite(value); })) {
    fail("tensor {} has a value that is not finite", quote(tensor.name));
  }
  return flat.format->is_integer() ? held_in_memory(flat) : flat;
}

Tensor pick_rows(const Tensor& matrix, std::vector<int> rows) {
  PUNA_ASSERT(!matrix.format->is_integer() && !rows.empty());
  PUNA_ASSERT(std::ranges::max(rows) < matrix.rows());
  const auto count = int(rows.size());
  const auto breaks_run = [](int row, int next) { return next != row + 1; };
  if (rows[0] != kZeroRow && std::ranges::adjacent_find(rows, breaks_run) == rows.end()) {
    return matrix.slice_rows(rows[0], count);
  }
  Tensor result{matrix.name, matrix.format, {count, matrix.columns()}, matrix.bytes, matrix.mapped};
  result.make_rows = [matrix, picked = std::move(rows)](int first, int wanted, uint8_t* out) {
    std::vector<uint8_t> buffer;
    const size_t size = matrix.row_bytes();
    for (const int row : std::span(picked).subspan(first, wanted)) {
      out = row == kZeroRow ? std::fill_n(out, size, 0)
                            : std::copy_n(matrix.read_rows(row, 1, buffer), size, out);
    }
  };
  return result;
}

Tensor pick_columns(const Tensor& matrix, std::vector<int> columns) {
  const auto count = int(columns.size());
  PUNA_ASSERT(!matrix.format->is_integer() && std::ranges::max(columns) < matrix.columns());
  Tensor result{matrix.name, matrix.format, {matrix.rows(), count}, matrix.bytes, matrix.mapped};
  result.make_rows = [matrix, picked = std::move(columns)](int first, int wanted, uint8_t* out) {
    std::vector<uint8_t> buffer;
    const size_t size = matrix.format->block_bytes;
    const uint8_t* row = matrix.read_rows(first, wanted, buffer);
    for (; wanted > 0; --wanted, row += matrix.row_bytes()) {
      for (const int column : picked) {
        out = column == kZeroRow ? std::fill_n(out, size, 0)
                                 : std::copy_n(row + column * size, size, out);
      }
    }
  };
  return result;
}

Tensor held_in_memory(const Tensor& matrix) {
  Tensor result = tensor_of(matrix.shape, matrix.decode());
  result.name = matrix.name;
  return result;
}

}  // namespace puna
