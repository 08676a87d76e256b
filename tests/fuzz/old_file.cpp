// Reads a file from before GGUF and records its model, with the one file standing for every part.
#include "base/error.h"
#include "models/registry.h"
#include "weights/checkpoint/old_checkpoint.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const puna::OldFile file = puna::read_old_file({data, size});
    puna::Checkpoint checkpoint;
    puna::take_old_files(checkpoint, std::vector(file.parts, file), {});
    for (const auto& [name, tensor] : checkpoint.tensors) tensor.decode();
    puna::record_model(checkpoint);
  } catch (const puna::Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
