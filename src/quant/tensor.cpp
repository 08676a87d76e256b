#include "quant/tensor.h"

#include <functional>
#include <numeric>

#include "base/error.h"

namespace puna {

std::string format_shape(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

uint64_t tensor_bytes(const Format& format, const Shape& shape) {
  constexpr int64_t kMaxWeights = int64_t{1} << 48;
  int64_t weights = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > INT32_MAX || __builtin_mul_overflow(weights, size, &weights) ||
        weights > kMaxWeights) {
      fail("its shape {} is impossible; the file is damaged", format_shape(shape));
    }
  }
  if ((shape.empty() ? 1 : shape.back()) % format.block_weights != 0) {
    fail("its shape {} does not divide into {} blocks of {}; the file is damaged",
         format_shape(shape), format.name, format.block_weights);
  }
  return format.bytes_for(weights);
}

int64_t Tensor::weights() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Tensor Tensor::slice_rows(int first, int count) const {
  PUNA_ASSERT(shape.size() == 2 && first >= 0 && first + count <= rows());
  return {name, format, {count, columns()}, {row(first), count * row_bytes()}, mapped};
}

std::vector<float> Tensor::decode() const {
  std::vector<float> values(weights());
  format->decode(bytes.data(), values);
  return values;
}

}  // namespace puna
