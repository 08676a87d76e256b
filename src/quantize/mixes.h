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
// GGUF's general.file_type, for the mix that has most of its weights in this format if it is null.
int file_type_of(const Mix* mix, const Format& main_format);

// The first override that applies wins. With no mix, the tensors that are free keep their type.
Choices choose_types(const Checkpoint& checkpoint, const Mix* mix,
                     std::span<const Override> overrides);

// Small or delicate matrices are not, nor those that llama.cpp computes with only as floats.
bool is_quantized(const Tensor& tensor);

// What a tensor's name tells: such as "attn_v", and -1 outside the layers.
std::string_view role_of(const Tensor& tensor);
int layer_of(const Tensor& tensor);

}  // namespace puna
