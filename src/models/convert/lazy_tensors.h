#pragma once

#include "models/mapping/gguf_layout.h"

// Tensors that are made from others as their rows are read.
namespace puna {

Tensor widened(const Tensor& tensor);  // to F32
// Stacks tensors of one shape along a new outermost dimension.
Tensor stacked(std::vector<Tensor> parts);
// Cuts `part` from a matrix, or from each matrix of a stack. For a vector, `rows` picks elements.
Tensor part_of(const Tensor& tensor, const TensorPart& part);

}  // namespace puna
