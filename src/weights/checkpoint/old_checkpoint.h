#pragma once

#include "weights/checkpoint/old_file.h"

namespace puna {

// Settings that files from before GGUF lack. The user may give them in JSON, under GGUF's keys.
struct OldSettings {
  Path file;
  Metadata given = {};
  const Checkpoint* adapted = nullptr;  // the model that an adapter is for, if it is known
};

// Fills `checkpoint` with the settings and tensors of an old adapter, or of an old model's parts.
void take_old_files(Checkpoint& checkpoint, std::span<const OldFile> parts,
                    const OldSettings& settings);

// As `open_checkpoint`, but a ggla file takes what it does not record from the model.
Checkpoint open_adapter_file(const Path& path, const Checkpoint& model);

// Lines that tell the user what was assumed or rounded in reading an old file. A GGUF file that is
// made from it keeps them as a record.
Metadata::Strings conversion_notes(const Checkpoint& checkpoint);

}  // namespace puna
