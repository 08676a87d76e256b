#include "models/convert/lazy_tensors.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace puna {
namespace {

// Drops the rows' file pages once they are read, so that a model larger than memory converts.
void release_rows(const Tensor& source, int first, int count) {
  if (!source.mapped) return;
  const size_t size = source.row_bytes();
  release_file_pages(source.make_rows ? source.bytes
                                      : source.bytes.subspan(first * size, count * size));
}

void copy_rows(const Tensor& source, int first, int count, uint8_t* out) {
  if (source.make_rows) return source.make_rows(first, count, out);
  std::memcpy(out, &source.bytes[first * source.row_bytes()], count * source.row_bytes());
}

Tensor with_rows(const Tensor& source, const Order& order) {
  Tensor result{source.name, source.format, source.shape};
  int64_t& rows = result.shape.rbegin()[1];
  const auto source_rows = int(rows);
  rows = std::ssize(order);
  PUNA_ASSERT(std::ranges::max(order) < source_rows);
  result.make_rows = [source, source_rows, kept = std::make_shared<const Order>(order)](
                         int first, int count, uint8_t* out) {
    const auto row_at = [&, size = int(kept->size())](int i) {
      return (first + i) / size * source_rows + (*kept)[(first + i) % size];
    };
    int lowest = row_at(0);
    int end = 0;
    for (int i = 0, run = 0; i < count; i += run) {
      const int start = row_at(i);
      for (run = 1; i + run < count && row_at(i + run) == start + run;) ++run;
      copy_rows(source, start, run, out + i * source.row_bytes());
      lowest = std::min(lowest, start);
      end = std::max(end, start + run);
    }
    release_rows(source, lowest, end - lowest);
  };
  return result;
}

Tensor with_columns(const Tensor& source, const Order& order) {
  PUNA_ASSERT(source.format->block_weights == 1 && std::ranges::max(order) < source.columns());
  Tensor result{source.name, source.format, source.shape};
  result.shape.back() = std::ssize(order);
  result.make_rows = [source, kept = std::make_shared<const Order>(order)](int first, int count,
                                                                           uint8_t* out) {
    std::vector<uint8_t> buffer;
    const size_t size = source.format->block_bytes;
    const uint8_t* row = source.read_rows(first, count, buffer);
    for (int i = 0; i < count; ++i, row += source.row_bytes()) {
      for (const int column : *kept) out = std::copy_n(row + column * size, size, out);
    }
    release_rows(source, first, count);
  };
  return result;
}

}  // namespace

Tensor widened(const Tensor& tensor) {
  if (tensor.format == &kF32) return tensor;
  Tensor result{tensor.name, &kF32, tensor.shape};
  result.make_rows = [tensor](int first, int count, uint8_t* out) {
    const std::vector<float> values = tensor.decode_rows(first, count);
    std::memcpy(out, values.data(), values.size() * sizeof(float));
  };
  return result;
}

Tensor stacked(std::vector<Tensor> parts) {
  if (std::ranges::count(parts, parts[0].format, &Tensor::format) != std::ssize(parts)) {
    std::ranges::transform(parts, parts.begin(), widened);
  }
  Tensor result{parts[0].name, parts[0].format, parts[0].shape};
  const auto rows = int(result.weights() / result.columns());
  result.shape.insert(result.shape.begin(), std::ssize(parts));
  result.make_rows = [rows, kept = std::make_shared<const std::vector<Tensor>>(std::move(parts))](
                         int first, int count, uint8_t* out) {
    for (int row = first, run = 0; row < first + count; row += run) {
      const Tensor& part = (*kept)[row / rows];
      run = std::min(first + count - row, rows - row % rows);
      copy_rows(part, row % rows, run, out + (row - first) * part.row_bytes());
      release_rows(part, row % rows, run);
    }
  };
  return result;
}

Tensor part_of(const Tensor& tensor, const TensorPart& part) {
  if (tensor.shape.size() == 1) {
    return part.rows.empty() ? tensor : with_columns(tensor, part.rows);
  }
  if (part.groups == 0) {
    const Tensor result = part.rows.empty() ? tensor : with_rows(tensor, part.rows);
    return part.columns.empty() ? result : with_columns(result, part.columns);
  }
  std::vector<Tensor> groups(part.groups);
  const size_t rows = part.rows.size() / groups.size();
  for (size_t i = 0; i < groups.size(); ++i) {
    groups[i] = tensor.slice_rows(part.rows[i * rows], int(rows));
    if (part.transposed) groups[i] = groups[i].transposed();
  }
  return stacked(std::move(groups));
}

}  // namespace puna
