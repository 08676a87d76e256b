#include "weights/quant/tensor.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/numbers.h"

namespace puna {

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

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

const uint8_t* Tensor::read_rows(int first, int count, std::vector<uint8_t>& buffer) const {
  if (!make_rows) return bytes.data() + first * row_bytes();
  buffer.resize(count * row_bytes());
  make_rows(first, count, buffer.data());
  return buffer.data();
}

std::vector<float> Tensor::decode() const {
  std::vector<float> values(weights());
  std::vector<uint8_t> buffer;
  format->decode(make_rows ? read_rows(0, int(weights() / columns()), buffer) : bytes.data(),
                 values);
  for (float& value : values) value *= factor;
  return values;
}

std::vector<float> Tensor::decode_rows(int first, int count) const {
  std::vector<uint8_t> buffer;
  std::vector<float> values(size_t(count) * columns());
  format->decode(read_rows(first, count, buffer), values);
  return values;
}

Tensor Tensor::reshaped(Shape new_shape) const {
  Tensor result{name, format, std::move(new_shape), bytes, mapped, make_rows, factor};
  PUNA_ASSERT((!make_rows || result.columns() == columns()) && result.weights() == weights());
  tensor_bytes(*format, result.shape);
  return result;
}

Tensor Tensor::slice_rows(int first, int count, int step) const {
  PUNA_ASSERT(shape.size() == 2 && first >= 0 && count > 0 &&
              first + int64_t{count - 1} * step < rows());
  Tensor result{name, format, {count, columns()}, bytes, mapped, {}, factor, origin};
  result.origin.rows = {origin.rows.first + first * origin.rows.step, origin.rows.step * step};
  if (!make_rows && step == 1) {
    result.bytes = bytes.subspan(first * row_bytes(), count * row_bytes());
    return result;
  }
  result.make_rows = [whole = *this, first, step](int from, int wanted, uint8_t* out) {
    std::vector<uint8_t> buffer;
    const size_t size = whole.row_bytes();
    const uint8_t* run = whole.read_rows(first + from * step, (wanted - 1) * step + 1, buffer);
    for (size_t i = 0; i < size_t(wanted); ++i) {
      std::memcpy(out + i * size, run + i * step * size, size);
    }
  };
  return result;
}

Tensor Tensor::transposed() const {
  PUNA_ASSERT(shape.size() == 2);
  Tensor result{
      name, format->is_integer() ? &kF32 : format, {columns(), rows()}, bytes, mapped, {}, factor};
  result.origin = {origin.columns, origin.rows, !origin.is_transposed};
  result.make_rows = [whole = *this](int first, int count, uint8_t* out) {
    const Format& source = *whole.format;
    const size_t size = source.is_integer() ? sizeof(float) : source.block_bytes;
    const int first_block = first / source.block_weights;
    const int skipped = first % source.block_weights;
    std::vector<float> decoded(round_up(skipped + count, source.block_weights));
    std::vector<uint8_t> buffer;
    for (int row = 0; row < whole.rows(); ++row) {
      const uint8_t* from =
          whole.read_rows(row, 1, buffer) + size_t(first_block) * source.block_bytes;
      if (source.is_integer()) {
        source.decode(from, decoded);
        from = reinterpret_cast<const uint8_t*>(&decoded[skipped]);
      }
      for (size_t i = 0; i < size_t(count); ++i) {
        std::memcpy(out + (i * whole.rows() + row) * size, from + i * size, size);
      }
    }
  };
  return result;
}

}  // namespace puna
