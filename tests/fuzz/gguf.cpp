// Reads a GGUF file and records its model, as `puna inspect` does.
#include "weights/checkpoint/gguf.h"

#include "base/error.h"
#include "models/registry.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    puna::GgufFile file = puna::read_gguf({data, size});
    for (const auto& [name, tensor] : file.tensors) {
      if (tensor.format->is_supported()) tensor.decode();
    }
    puna::record_model({.metadata = std::move(file.metadata), .tensors = std::move(file.tensors)});
  } catch (const puna::Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
