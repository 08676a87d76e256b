#include "weights/checkpoint/safetensors.h"

#include "base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    for (const auto& [name, tensor] : puna::read_safetensors({data, size})) {
      if (tensor.format->is_supported()) tensor.decode();
    }
  } catch (const puna::Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
