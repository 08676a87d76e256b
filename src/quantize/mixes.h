#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// The type that one tensor will have.
struct Choice {
  const Tensor* source;
  const Format* format;
  const Format* unfit = nullptr;  // the type that was meant, if its blocks do not divide the rows
  bool is_fixed = false;          // by the user, or since the tensor is never quantized

  uint64_t bytes() const { return format->bytes_for(source->weights()); }
};
using Choices = std::vector<Choice>;

// A type for the tensors whose names hold `part`.
struct Override {
  std::string part;
  const Format* format;
};

// One of llama.cpp's names for a whole file, such as Q4_K_M, or COPY for the types that it has.
struct Mix;
const Mix& mix_named(std::string_view name);
// GGUF's general.file_type: that of `mix` or, for none or COPY, of a mix based on `main_format`.
int file_type_of(const Mix* mix, const Format& main_format);

// Picks each tensor's type. The first override that applies wins. With no mix, the tensors that no
// override names keep their type.
Choices choose_types(const Checkpoint& checkpoint, const Mix* mix,
                     std::span<const Override> overrides);

// False for vectors, for small or sensitive matrices, and for those that llama.cpp needs as floats.
bool is_quantized(const Tensor& tensor);

// From a tensor's name: its role, such as "attn_v", and its layer, or -1 outside the layers.
std::string_view role_of(const Tensor& tensor);
int layer_of(const Tensor& tensor);

}  // namespace puna
