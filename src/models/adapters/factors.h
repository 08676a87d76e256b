#pragma once

#include "weights/quant/tensor.h"

// LoRA's low-rank factors (A and B): checking them, and picking their rows and columns.
namespace puna {

inline constexpr int kMaxRank = 4096;
inline constexpr int kZeroRow = -1;

// The factor as one matrix in a float type. Throws if the tensor is not a matrix or a stack of
// them, or holds a value that is not finite.
Tensor checked_factor(const Tensor& tensor);

// The given rows or columns of `matrix`, read lazily. kZeroRow gives zeros.
Tensor pick_rows(const Tensor& matrix, std::vector<int> rows);
Tensor pick_columns(const Tensor& matrix, std::vector<int> columns);

// Decodes to F32 once, for a matrix that is read again and again.
Tensor held_in_memory(const Tensor& matrix);

}  // namespace puna
