#pragma once

#include "quantize/observe.h"

// Writes llama.cpp's imatrix (importance matrix): a GGUF with NAME.in_sum2 and NAME.counts for each
// tensor.
namespace puna {

void write_imatrix(AtomicFile& file, const TensorInputs& inputs, const std::string& dataset,
                   const Chunks& chunks);

// Reads an imatrix. Refuses one that is not finite, or that does not fit `model`.
TensorInputs read_imatrix(const Path& path, const Checkpoint& model);

}  // namespace puna
