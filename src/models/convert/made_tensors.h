#pragma once

#include "models/mapping/gguf_layout.h"

// Tensors that are made from others as their rows are read.
namespace puna {

Tensor widened(const Tensor& tensor);  // to F32
// With one more dimension, outermost.
Tensor stacked(std::vector<Tensor> parts);
// The piece of a matrix, or of each matrix of a stack. Of a vector, `rows` are its elements.
Tensor piece_of(const Tensor& tensor, const Piece& piece);

}  // namespace puna
