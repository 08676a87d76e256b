#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/os/memory.h"
#include "weights/quant/format.h"

namespace puna {

using Shape = std::vector<int64_t>;  // outermost first, so a matrix is {rows, columns}

std::string format_shape(const Shape& shape);

// The size of a tensor in a file. It throws if the shape is too large, or cuts a block.
uint64_t tensor_bytes(const Format& format, const Shape& shape);

// Where a slice or transpose lies in the tensor that it was taken from.
struct Origin {
  struct Axis {
    int first = 0;
    int step = 1;
  };
  Axis rows = {};
  Axis columns = {};
  bool is_transposed = false;  // if so, its rows run along that tensor's columns
};

// A view of weights in a mapped file, which someone else keeps open. A derived tensor, such as a
// transpose, has `make_rows`, and computes its rows from such weights on demand.
struct Tensor {
  std::string name;
  const Format* format = nullptr;
  Shape shape = {};
  Bytes bytes = {};     // for a derived tensor, the bytes of its source
  bool mapped = false;  // whether `bytes` may be given to release_file_pages
  // Writes rows of a derived tensor. With more than two dimensions, rows are counted through all
  // but the last.
  std::function<void(int first, int count, uint8_t* out)> make_rows = {};
  float factor = 1;  // multiplies every weight, where the format's own range is too small
  Origin origin = {};

  int64_t weights() const;
  uint64_t size() const { return format->bytes_for(weights()); }
  int rows() const { return int(shape.front()); }
  int columns() const { return int(shape.back()); }
  size_t row_bytes() const { return format->bytes_for(columns()); }
  // Returns a pointer into the file or, for a derived tensor, into `buffer`.
  const uint8_t* read_rows(int first, int count, std::vector<uint8_t>& buffer) const;
  std::vector<float> decode() const;
  std::vector<float> decode_rows(int first, int count) const;  // without `factor`

  // None of these reads a weight.
  Tensor reshaped(Shape new_shape) const;  // resets `origin`
  Tensor slice_rows(int first, int count, int step = 1) const;
  Tensor transposed() const;  // in F32, if the format has blocks
};

}  // namespace puna
