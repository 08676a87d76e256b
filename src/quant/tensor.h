#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/memory.h"
#include "quant/format.h"

namespace puna {

using Shape = std::vector<int64_t>;  // outermost first, so a matrix is {rows, columns}

std::string format_shape(const Shape& shape);

// The size of a tensor in a file. It throws if the shape is too large, or cuts a block.
uint64_t tensor_bytes(const Format& format, const Shape& shape);

// Weights as they lie in a file, which someone else keeps open.
struct Tensor {
  std::string name;
  const Format* format = nullptr;
  Shape shape;
  Bytes bytes;
  bool mapped = false;  // whether `bytes` may be given to release_file_pages

  int64_t weights() const;
  int rows() const { return int(shape.front()); }
  int columns() const { return int(shape.back()); }
  size_t row_bytes() const { return format->bytes_for(columns()); }
  const uint8_t* row(int index) const { return bytes.data() + index * row_bytes(); }

  Tensor slice_rows(int first, int count) const;
  std::vector<float> decode() const;
};

}  // namespace puna
