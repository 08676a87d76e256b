#pragma once

#include "weights/checkpoint/metadata.h"
#include "weights/quant/tensor.h"

namespace puna {

inline constexpr size_t kGgufAlignment = 32;

// The start of a GGUF version 3 file. The caller appends each tensor's data and padding, in the
// order of `tensors`. Numbers get the types that llama.cpp expects.
std::string gguf_header(const Metadata& metadata, std::span<const Tensor> tensors);

// The raw bytes of each metadata value, type tag first.
using GgufValues = std::map<std::string, std::string>;
GgufValues gguf_values(const Metadata& metadata);
std::string gguf_header(const GgufValues& values, std::span<const Tensor> tensors);

// The zeros that follow a tensor's data, up to kGgufAlignment.
std::string gguf_padding(const Tensor& tensor);

}  // namespace puna
