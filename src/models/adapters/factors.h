#pragma once

#include <span>

#include "weights/quant/tensor.h"

// The thin matrices of an adapter, in the forms that a model needs them in.
namespace puna {

inline constexpr int kMaxRank = 4096;
inline constexpr int kZeroRow = -1;

// With its leading dimensions as one, and in a float type. It throws if the tensor is not a matrix
// or a stack of them, or holds a value that is not finite.
Tensor checked_factor(const Tensor& tensor);

// A matrix of floats with these rows of `matrix`, which it reads only when they are needed.
Tensor pick_rows(const Tensor& matrix, std::vector<int> rows);
Tensor pick_columns(const Tensor& matrix, std::vector<int> columns);

// In F32, for a matrix that is read again and again.
Tensor held_in_memory(const Tensor& matrix);

void decode_row(const Tensor& matrix, int row, std::span<float> out);

}  // namespace puna
