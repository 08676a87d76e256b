#pragma once

#include "weights/checkpoint/metadata.h"
#include "weights/quant/tensor.h"

namespace puna {

inline constexpr size_t kGgufAlignment = 32;

// All of a version 3 file that comes before the tensors' data, which follows in this order, each
// padded to kGgufAlignment. Numbers get the types that llama.cpp expects.
std::string gguf_header(const Metadata& metadata, std::span<const Tensor> tensors);

// By key, each as a file holds it, after its type.
using GgufValues = std::map<std::string, std::string>;
GgufValues gguf_values(const Metadata& metadata);
std::string gguf_header(const GgufValues& values, std::span<const Tensor> tensors);

// What follows a tensor's data.
std::string gguf_padding(const Tensor& tensor);

}  // namespace puna
