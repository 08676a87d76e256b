#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Reads the format that the README of huggingface/safetensors specifies.
Tensors read_safetensors(Bytes file);

}  // namespace puna
