#pragma once

#include "models/adapters/adapter.h"

// A folder as Hugging Face's PEFT library saves it.
namespace puna {

// By the folder, or by the safetensors file in it.
Checkpoint open_peft_folder(const Path& path);

// Names each change after its module's tensor, and starts the digest with the settings.
void read_peft_changes(Adapter& adapter);

}  // namespace puna
