#pragma once

#include "backends/cuda/tile_layout.h"
#include "weights/quant/tensor.h"

namespace puna::cuda {

// The index of the format's layout in kLayouts.
int layout_index(const Format& format);
int k_blocks_of(const Tensor& matrix);
size_t tile_words(const Tensor& matrix);
// Whether the matrix's rows may need a factor other than 1.
bool has_factors(const Tensor& matrix);

// Writes the 16 rows from `first_row` on, with zeros past the last, and the factor of each that
// exists. Integer formats, F16 and F8 lose nothing. Other floats are scaled into the range of
// halves, so a weight keeps all its bits (22, for F32) down to 2^-17 of its row's largest.
void pack_tile(const Tensor& matrix, int first_row, uint32_t* words, float* factors);

// The values of each entry, as signed bytes.
std::vector<int8_t> grid_values(const Coding& coding);

}  // namespace puna::cuda
