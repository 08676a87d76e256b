#pragma once

#include "models/adapters/adapter.h"

// A folder as Hugging Face's PEFT library saves it.
namespace puna {

// `path` is the folder, or the safetensors file in it.
Checkpoint open_peft_folder(const Path& path);

// Reads the deltas, each named after its module's tensor, and starts the digest with the config.
void read_peft_deltas(Adapter& adapter);

}  // namespace puna
