#pragma once

#include "checkpoint/metadata.h"
#include "quant/tensor.h"

namespace puna {

inline constexpr size_t kGgufAlignment = 32;

// All of a version 3 file that comes before the tensors' data, which follows in this order, each
// padded to kGgufAlignment. Numbers get the 32-bit types that llama.cpp expects of most keys.
std::string gguf_header(const Metadata& metadata, std::span<const Tensor> tensors);

}  // namespace puna
